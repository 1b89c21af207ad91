description: The native codecs against SZ3, zfp and pcodec on the CPU; needs $GPRESS_SAMPLES
datasets:
  - name: isabel
    path: $GPRESS_SAMPLES/isabel_pressure.raw
    shape: [100, 100, 100]
    dtype: float32
    mirror: [256, 256, 256]
  - name: vorticity
    path: $GPRESS_SAMPLES/vorticity.128_128_41
    shape: [41, 128, 128]
    dtype: float32
    mirror: [256, 256, 256]
codecs:
  - {name: cuszp, mode: [tiled, lossless], threads: [1, all], device: cpu}
  - {name: cuszi, device: cpu}
  - sz3
  - zfp
  - pcodec
bounds:
  rel: [1e-2, 1e-3, 1e-4]
metrics: []
timing: {min_samples: 3, max_seconds: 1}
report:
  figures: [throughput]
