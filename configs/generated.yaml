description: Lossy codecs on the generated sets, at the sizes of the real ones; wants a GPU
datasets:
  - hurricane-like
  - nyx-like
  - rtm
  - rtm-large
codecs:
  - {name: cuszp, mode: [tiled, outlier]}
  - nvcomp-bitcomp-lossy
bounds:
  rel: [1e-2, 1e-3, 1e-4]
timing: {max_seconds: 0.1}
