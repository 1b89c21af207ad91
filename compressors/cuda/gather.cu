// Copies runs of bytes that start at multiples of 16 into one array, and pads each to 16 with zeros.
#include "warp.cuh"

// Several blocks share a run, so that a few long runs still fill the GPU.
extern "C" __global__ void gather(const uint4* const* runs, const u64* sizes, const u64* starts,
                                  u32 blocks_per_run, uint4* target) {
  const u32 run = blockIdx.x / blocks_per_run, thread = blockIdx.x % blocks_per_run * blockDim.x + threadIdx.x;
  const u64 units = sizes[run] / sizeof(uint4);
  const u32 rest = sizes[run] % sizeof(uint4);
  const uint4* __restrict__ from = runs[run];
  uint4* __restrict__ to = target + starts[run];
#pragma unroll 4
  for (u64 unit = thread; unit < units; unit += blocks_per_run * blockDim.x) to[unit] = from[unit];
  if (rest && thread < sizeof(uint4))
    reinterpret_cast<u8*>(to + units)[thread] = thread < rest ? reinterpret_cast<const u8*>(from + units)[thread] : 0;
}
