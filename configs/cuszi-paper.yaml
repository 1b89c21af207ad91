description: An evaluation like the cuSZ-I paper's; downloads NYX and Miranda, or runs offline with --stand-ins
datasets:
  - nyx
  - miranda   # it has no stand-in
  - {name: rtm, steps: {first: 500, last: 2000, every: 250}}
  - {name: rtm, label: snapshot, steps: 1400, bounds: {ratio: 60}}   # for slices at a matched ratio
codecs:
  - {name: cuszi, predictor: [spline, lorenzo]}
  - {name: cuszp, mode: tiled}
  # Skipped unless $GPRESS_CUSZI, $GPRESS_CUSZP and $GPRESS_CUZFP name your builds.
  - {name: upstream-cuszi, predictor: spline}
  - {name: upstream-cuszp, mode: outlier}
  - {name: upstream-cuzfp, rate: [0.5, 1, 1.5, 2, 3, 4, 6]}
bounds:
  rel: [1e-2, 5e-3, 2e-3, 1e-3, 5e-4, 2e-4, 1e-4]
metrics: ssim
timing: {max_seconds: 0.1}
report:
  ours: cuSZ-I-like
  template: ieee
  labels: {snapshot: rtm snapshot}
  tables:
    - {name: ratio, datasets: &sets ['nyx*', miranda, rtm], bounds: &three {rel: [1e-2, 1e-3, 1e-4]}}
    - {name: throughput, datasets: *sets, bounds: *three}
    - {name: ablation, option: predictor}
    - gains
    - {name: bd-rate, datasets: *sets}
    - compliance
  figures:
    - {name: rate-distortion, datasets: *sets}
    - {name: rate-ssim, datasets: *sets}
    - {name: slices, datasets: snapshot}
    - {name: time-steps, datasets: rtm}
    - {name: error-autocorrelation, datasets: *sets}
    - {name: bars, metrics: [compress, decompress], datasets: *sets, codecs: ['cusz*'], bounds: *three}
    - {name: transfer-time, datasets: *sets}
