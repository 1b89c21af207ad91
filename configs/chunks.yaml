description: Ratio and speed by chunk shape, on the device and from host to host; needs $GPRESS_SAMPLES
datasets:
  - name: isabel
    path: $GPRESS_SAMPLES/isabel_pressure.raw
    shape: [100, 100, 100]
    dtype: float32
    mirror: [256, 512, 512]
codecs: [cuszp, cuszi, nvcomp-bitcomp-lossy, nvcomp-ans]
bounds: {rel: 1e-3}
chunks: [16x64x64, 1x512x512, 64x64x64, 128x128x128, whole]
host_to_host: true
timing: {min_samples: 5, max_seconds: 0.1}
report:
  figures: [chunk-shape]
  tables: [chunk-shape, host-to-host, compliance]
