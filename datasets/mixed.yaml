description: 70% bytes that cycle from 0 to 255, then 30% random ones
generator: mixed
size: 100MB
seed: 0
