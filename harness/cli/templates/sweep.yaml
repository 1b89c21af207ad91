description: Example against cuszp and Bitcomp
datasets:
  - rtm                       # generated; see `gpress list datasets`, or give {path: FILE}
codecs:
  - CODEC
  - cuszp
  - nvcomp-bitcomp-lossy
bounds:
  rel: [1e-2, 1e-3, 1e-4]
timing: {max_seconds: 0.1}
