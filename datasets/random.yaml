description: Random bytes
generator: random
size: 100MB
seed: 0
