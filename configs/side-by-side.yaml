description: The native codecs against Bitcomp and the authors' builds of nine peers; needs $GPRESS_SAMPLES
datasets:
  - name: isabel
    path: $GPRESS_SAMPLES/isabel_pressure.raw
    shape: [100, 100, 100]
    dtype: float32
    mirror: [512, 512, 512]
  - name: vorticity
    path: $GPRESS_SAMPLES/vorticity.128_128_41
    shape: [41, 128, 128]
    dtype: float32
    mirror: [512, 512, 512]
  - {name: rtm, shape: [449, 449, 235], steps: 1400}
codecs:
  - {name: cuszp, mode: [tiled, outlier]}
  - {name: cuszi, predictor: [spline, lorenzo]}
  - {name: nvcomp-bitcomp-lossy, algorithm: [default, sparse]}
  # Each peer is found through its environment variable, and skipped without it: see docs/peers.md.
  - {name: upstream-cuszp, layout: [1d, 3d], mode: [plain, outlier]}
  - upstream-fsz
  - {name: upstream-cuzfp, rate: [2, 4, 8]}
  # A start of a program takes seconds. PFPL repeats its work by itself; the others give one sample a run.
  - {name: upstream-cuszi, predictor: [spline, lorenzo], runs: 1, scratch: /dev/shm}
  - {name: upstream-fzgpu, runs: 1, scratch: /dev/shm}
  - {name: upstream-pfpl, runs: 1, scratch: /dev/shm}
  - {name: upstream-cuszhi, mode: [ratio, speed], runs: 1, scratch: /dev/shm}
  - {name: upstream-sleek, mode: [lossy, lossless], runs: 1, scratch: /dev/shm}
  - {name: upstream-fpcompress, mode: [ratio, speed], runs: 1, scratch: /dev/shm}
bounds:
  rel: [1e-2, 1e-3, 1e-4]
timing: {max_seconds: 0.25}
report:
  title: The native codecs beside their peers
  ours: [cuszp, cuszi]
  template: ieee
  labels:
    nvCOMP Bitcomp lossy algorithm=default: Bitcomp
    nvCOMP Bitcomp lossy algorithm=sparse: Bitcomp sparse
  tables:
    - throughput
    - ratio
    - means
    - {name: gains, codecs: [cuSZp-like tiled, 'nvcomp-*', 'upstream-*']}
    - {name: bd-rate, codecs: [cuSZp-like tiled, cuSZ-I-like, 'nvcomp-*', 'upstream-*']}
    - floor
    - psnr
    - compliance
  figures:
    # All that take a bound.
    - name: bars
      bounds: {rel: 1e-3}
      codecs: &bounded ['cusz*', 'nvcomp-*', upstream-fsz, upstream-fzgpu, upstream-pfpl, SLEEK]
    - {name: pareto, bounds: {rel: 1e-3}, codecs: *bounded}
    - {name: throughput, bounds: {rel: 1e-3}, codecs: *bounded}
