description: Log-normal density, temperature and velocity
generator: cosmology
shape: [512, 512, 512]
fields: [baryon_density, dark_matter_density, temperature, velocity_x, velocity_y, velocity_z]
seed: 0
