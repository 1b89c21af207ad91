description: The generated stand-ins beside pieces of the real sets; needs $GPRESS_SAMPLES
datasets:
  - {label: isabel P, path: $GPRESS_SAMPLES/isabel_pressure.raw, shape: 100x100x100, dtype: float32}
  - {label: hurricane-like P, name: hurricane-like, shape: 100x100x100, fields: P}
  - {label: nyx density, path: $GPRESS_SAMPLES/nyx_baryon_density.npy}
  - {label: nyx-like density, name: nyx-like, shape: 64x512, fields: baryon_density}
  - {label: nyx temperature, path: $GPRESS_SAMPLES/nyx_temperature.npy}
  - {label: nyx-like temperature, name: nyx-like, shape: 64x512, fields: temperature}
  - {label: nyx velocity, path: $GPRESS_SAMPLES/nyx_velocity_x.npy}
  - {label: nyx-like velocity, name: nyx-like, shape: 64x512, fields: velocity_x}
codecs:
  - {name: cuszp, mode: [outlier, tiled], device: cpu}
bounds:
  rel: [1e-2, 1e-3, 1e-4]
timing: {min_samples: 1, max_seconds: 0.01}
report:
  figures: [bars]
