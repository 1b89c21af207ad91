description: A stencil times a block of vectors that are held compressed
datasets:
  - {name: rtm, steps: 1400}
codecs:
  - cuszp
  - nvcomp-bitcomp-lossy
  - nvcomp-lz4
bounds:
  rel: [1e-2, 1e-4]
workloads:
  - {name: spmm, stencil: [7, 27], layout: [separate, interleaved], vectors: [2, 4, 8, 12, 16, 24, 32]}
timing: {max_seconds: 0.1}
report: {figures: throughput, tables: [throughput, ratio]}
