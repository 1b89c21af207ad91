description: The same wavefield on the larger grid of the cuSZp papers
generator: acoustic
shape: [1008, 1008, 352]
steps: [1000, 2000, 3000]
