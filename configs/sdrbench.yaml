description: Lossy codecs on the real Hurricane and NYX; downloads 4.5 GB unless they are here
datasets: [hurricane, nyx]
codecs:
  - {name: cuszp, mode: [tiled, plain, outlier]}
  - nvcomp-bitcomp-lossy
bounds:
  rel: [1e-2, 1e-3, 1e-4]
timing: {max_seconds: 0.25}
