description: Ratios of the native codecs, lossy Bitcomp and the CPU references on six real fields; needs $GPRESS_SAMPLES
datasets:
  - {name: isabel, path: $GPRESS_SAMPLES/isabel_pressure.raw, shape: [100, 100, 100], dtype: float32}
  - {name: nyx-strips, path: $GPRESS_SAMPLES/nyx_*.npy}
  - {name: vorticity, path: $GPRESS_SAMPLES/vorticity.128_128_41, shape: [41, 128, 128], dtype: float32}
  - {name: cesm, path: $GPRESS_SAMPLES/cesm_ts.nc, fields: TS}
codecs:
  - {name: cuszp, mode: [tiled, fixed, plain, outlier, lossless]}
  - {name: cuszi, predictor: [spline, lorenzo], second_pass: [true, false]}
  - nvcomp-bitcomp-lossy
  - sz3
  - sperr
  - zfp
  - pcodec
  - {name: zstd, shuffle: true}
bounds:
  rel: [1e-2, 1e-3, 1e-4]
timing: {max_seconds: 0.1}
report:
  figures: []
