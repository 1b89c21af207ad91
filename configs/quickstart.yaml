description: A first run on generated data, with or without a GPU
datasets:
  - rtm
codecs:
  - {name: cuszp, mode: [tiled, outlier]}
  - nvcomp-bitcomp-lossy
  - nvcomp-lz4
  - nvcomp-ans
  - sz3
  - zfp
  - {name: zstd, shuffle: true}
  - {name: lz4, shuffle: true}
bounds:
  rel: [1e-2, 5e-3, 2e-3, 1e-3, 5e-4, 2e-4, 1e-4]
timing: {max_seconds: 0.1}
report:
  # The curves have every bound, and the rest the powers of ten.
  tables:
    - {name: throughput, bounds: &three {rel: [1e-2, 1e-3, 1e-4]}}
    - {name: floor, bounds: *three}
    - {name: ratio, bounds: *three}
    - {name: psnr, bounds: *three}
    - means
    - compliance
  figures:
    - bars
    - rate-distortion
    - {name: throughput, bounds: *three}
    - {name: pareto, bounds: *three}
    - {name: slices, bounds: {rel: 1e-2}}
    - error-distribution
    - transfer-time
