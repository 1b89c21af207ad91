datasets:
  - {name: nyx-like, fields: [velocity_x], shape: [64, 64, 64]}
codecs:
  - {name: rounded-zlib, level: [1, 9]}
  - top-bytes
  - cuszp
bounds:
  rel: [1e-2, 1e-4]
timing: {max_seconds: 0.1}
