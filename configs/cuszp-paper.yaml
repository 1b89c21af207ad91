description: The evaluation of the cuSZp papers; downloads 4.5 GB, or runs offline with --stand-ins
datasets:
  - hurricane
  - nyx
  - {name: rtm, steps: [700, 1400, 2000]}   # generated: the papers' snapshots were never released
codecs:
  - {name: cuszp, mode: [tiled, outlier]}
  - nvcomp-bitcomp-lossy
  # Skipped unless $GPRESS_CUSZP and $GPRESS_FSZ name your builds.
  - {name: upstream-cuszp, mode: [plain, outlier]}
  - upstream-fsz
bounds:
  rel: [1e-1, 3e-2, 1e-2, 3e-3, 1e-3, 3e-4, 1e-4]
timing: {max_seconds: 0.1}
report:
  title: The evaluation of the cuSZp papers
  ours: cuszp
  template: ieee
  labels: {nvCOMP Bitcomp lossy: Bitcomp}
  tables:
    - {name: means, bounds: &decades {rel: [1e-1, 1e-2, 1e-3, 1e-4]}}
    - {name: ablation, option: mode}
    - compliance
    - {name: throughput, bounds: &three {rel: [1e-2, 1e-3, 1e-4]}}
    - {name: ratio-range, bounds: *decades}
    - gains
    - bd-rate
  figures:
    - {name: bars, metrics: [compress, decompress], bounds: *three}
    - rate-distortion
    - {name: pareto, bounds: {rel: 1e-3}}
    - {name: error-distribution, bounds: {rel: 1e-3}}
    - {name: transfer-time, bounds: {rel: 1e-3}}
