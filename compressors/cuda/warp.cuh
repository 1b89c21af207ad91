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

// Inclusive prefix sum over runs of Count lanes that lie Stride apart.
template <int Count = 32, int Stride = 1>
DEVICE u32 warp_scan(u32 value) {
#pragma unroll
  for (int distance = Stride; distance < Count * Stride; distance *= 2) {
    const u32 earlier = __shfl_up_sync(ALL_LANES, value, distance);
    if (lane() % (Count * Stride) >= distance) value += earlier;
  }
  return value;
}
