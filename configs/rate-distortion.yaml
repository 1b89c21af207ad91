description: Rate-distortion curves of the native codecs and SZ3; needs $GPRESS_SAMPLES
datasets:
  - {name: isabel, path: $GPRESS_SAMPLES/isabel_pressure.raw, shape: [100, 100, 100], dtype: float32}
  - {name: vorticity, path: $GPRESS_SAMPLES/vorticity.128_128_41, shape: [41, 128, 128], dtype: float32}
  - {name: cesm, path: $GPRESS_SAMPLES/cesm_ts.nc, fields: TS}
  - {name: rtm, shape: [449, 449, 235], steps: 1400, bounds: {rel: [1e-2, 5e-3, 2e-3, 1e-3, 5e-4, 2e-4, 1e-4]}}
codecs:
  - {name: cuszi, predictor: [spline, lorenzo]}
  - cuszp
  - sz3
bounds:
  rel: [3e-2, 1e-2, 3e-3, 1e-3, 3e-4, 1e-4, 3e-5]
# Speed is not the subject, and SZ3 takes a second for the wavefield.
timing: {min_samples: 1, max_seconds: 0.02}
report:
  ours: cuSZ-I-like
  figures: [rate-distortion]
  tables: [bd-rate, ratio, psnr, compliance]
