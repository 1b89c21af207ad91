description: A vortex with pressure, wind and sparse clouds
generator: vortex
shape: [100, 500, 500]
fields: [CLOUD, PRECIP, P, QCLOUD, QGRAUP, QICE, QRAIN, QSNOW, QVAPOR, TC, U, V, W]
seed: 0
