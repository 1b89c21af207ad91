description: A snapshot of the Nyx cosmology code
sdrbench: nyx/original
stand_in: nyx-like
