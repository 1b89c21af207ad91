description: Three lossless codecs on zero, random and mixed bytes of three sizes; needs a GPU
datasets:
  - {name: zeros, size: &sizes [10MB, 100MB, 1GB]}
  - {name: random, size: *sizes}
  - {name: mixed, size: *sizes}
codecs:
  - {name: nvcomp-lz4, chunk_size: 64KiB}
  - {name: nvcomp-snappy, chunk_size: 64KiB}
  - {name: nvcomp-cascaded, chunk_size: 64KiB}
timing: {max_seconds: 0.25}
