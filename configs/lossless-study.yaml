# After Künas et al., ICCSA 2026. All its data is generated, so it always runs offline.
description: LZ4, Snappy, Cascaded and cuszp on 10 MB to 4 GB of four kinds of data; needs a GPU with 40 GB
datasets:
  - {name: zeros, size: &sizes [10MB, 30MB, 100MB, 300MB, 1GB, 2GB, 4GB]}
  - {name: random, size: *sizes}
  - {name: mixed, size: *sizes}
  - name: rtm
    label: wavefield in chunks
    shape: [363, 363, 190]
    steps: 1161
    codecs:
      - {name: nvcomp-lz4, data_type: uint8, chunk_size: &chunks [8KiB, 16KiB, 32KiB, 64KiB, 128KiB, 256KiB, 512KiB]}
      - {name: nvcomp-snappy, chunk_size: *chunks}
      - {name: nvcomp-cascaded, chunk_size: *chunks}
  # At these steps the wave has crossed the same share of each grid.
  - {name: rtm, label: wavefield, shape: [168, 168, 88], steps: 618}
  - {name: rtm, label: wavefield, shape: [243, 243, 127], steps: 827}
  - {name: rtm, label: wavefield, shape: [363, 363, 190], steps: 1161}
  - {name: rtm, label: wavefield, shape: [524, 524, 274], steps: 1609}
  - {name: rtm, label: wavefield, shape: [782, 782, 409], steps: 2327}
  - {name: rtm, label: wavefield, shape: [985, 985, 515], steps: 2893}
  - {name: rtm, label: wavefield, shape: [1242, 1242, 648], steps: 3608}
codecs:
  - {name: nvcomp-lz4, data_type: uint8, chunk_size: 64KiB}
  - {name: nvcomp-snappy, chunk_size: 64KiB}
  - {name: nvcomp-cascaded, chunk_size: 64KiB}
  - {name: cuszp, mode: lossless, device: gpu}
timing: {min_samples: 3, precision: 0.01}
report:
  order: &sets [wavefield, mixed, random, zeros]
  figures:
    - {name: throughput, datasets: *sets}
    - {name: input-size, datasets: *sets}
    - {name: time-split, datasets: *sets}
    - {name: transfer-time, datasets: *sets}
    - chunk-size
