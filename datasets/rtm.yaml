description: A seismic wavefield, as in reverse time migration
generator: acoustic
shape: [449, 449, 235]
cpu_shape: [80, 80, 48]
# At another shape, these scale with the longest axis.
steps: [400, 700, 1000, 1400, 2000]
