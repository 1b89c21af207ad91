// Warp-wide arithmetic. Every function here must be reached by all 32 lanes.
#pragma once

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long long;

#define DEVICE __device__ __forceinline__

constexpr u32 ALL_LANES = 0xffffffffu;

DEVICE u32 lane() { return threadIdx.x % 32; }

// Passing through a shuffle tells the compiler that the result is the same in every lane.
DEVICE u32 warp() { return __shfl_sync(ALL_LANES, threadIdx.x / 32, 0); }

DEVICE u32 lanes_where(bool vote) { return __ballot_sync(ALL_LANES, vote); }
DEVICE bool any_lane(bool vote) { return __any_sync(ALL_LANES, vote); }
DEVICE bool all_lanes(bool vote) { return __all_sync(ALL_LANES, vote); }

template <class T>
DEVICE T from_lane(T value, u32 source) { return __shfl_sync(ALL_LANES, value, source); }

// How many lanes before this one have their bit set.
DEVICE u32 rank_among(u32 lanes) { return __popc(lanes & ((1u << lane()) - 1)); }

template <class T, class Combine>
DEVICE T warp_reduce(T value, Combine combine) {
#pragma unroll
  for (int distance = 16; distance > 0; distance /= 2)
    value = combine(value, __shfl_xor_sync(ALL_LANES, value, distance));
  return value;
}

#if __CUDA_ARCH__ >= 800
DEVICE u32 warp_sum(u32 value) { return __reduce_add_sync(ALL_LANES, value); }
DEVICE u32 warp_max(u32 value) { return __reduce_max_sync(ALL_LANES, value); }
#else
DEVICE u32 warp_sum(u32 value) { return warp_reduce(value, [](u32 a, u32 b) { return a + b; }); }
DEVICE u32 warp_max(u32 value) { return warp_reduce(value, [](u32 a, u32 b) { return max(a, b); }); }
#endif

// Lanes form runs of Count that lie Stride apart. Returns `total` plus Sign times the `value` of the
// lane that is `steps` earlier in the run, if there is one. The shuffle itself reports whether there
// is, which C++ has no way to ask.
template <int Count, int Stride, int Sign>
DEVICE u32 add_from_earlier_lane(u32 total, u32 value, int steps) {
  constexpr u32 segments = (32 - Count * Stride) << 8;
  asm volatile("{ .reg .pred exists; .reg .b32 earlier;"
               "  shfl.sync.up.b32 earlier|exists, %1, %2, %3, 0xffffffff;"
               "  @exists mad.lo.s32 %0, earlier, %4, %0; }"
               : "+r"(total) : "r"(value), "r"(steps * Stride), "n"(segments), "n"(Sign));
  return total;
}

// Inclusive prefix sum over such runs.
template <int Count = 32, int Stride = 1>
DEVICE u32 warp_scan(u32 value) {
#pragma unroll
  for (int steps = 1; steps < Count; steps *= 2)
    value = add_from_earlier_lane<Count, Stride, 1>(value, value, steps);
  return value;
}

// __syncthreads() for a block whose warps reach it from different code. `bar.sync` would promise that
// they all run the same instruction.
DEVICE void block_barrier() { asm volatile("barrier.sync 0;" ::: "memory"); }
