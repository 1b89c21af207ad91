// Arithmetic across a warp, and within a word.
#pragma once

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long long;

#define DEVICE __device__ __forceinline__

// --- Warp-wide arithmetic. Every function here must be reached by all 32 lanes.

constexpr u32 ALL_LANES = 0xffffffffu;

DEVICE u32 lane() { return threadIdx.x % 32; }

// Passing through a shuffle tells the compiler that the result is the same in every lane.
DEVICE u32 warp() { return __shfl_sync(ALL_LANES, threadIdx.x / 32, 0); }

// What follows from the result is worked out here. The compiler would do that once before the enclosing
// loop, and hold it all in registers.
DEVICE u32 opaque(u32 value) {
  asm volatile("" : "+r"(value));
  return value;
}

DEVICE u32 lanes_where(bool vote) { return __ballot_sync(ALL_LANES, vote); }
DEVICE bool any_lane(bool vote) { return __any_sync(ALL_LANES, vote); }
DEVICE bool all_lanes(bool vote) { return __all_sync(ALL_LANES, vote); }

// From C++, the test would take three instructions.
DEVICE u32 lanes_with_bit(u32 word, u32 bit) {
  u32 lanes;
  asm volatile("{ .reg .pred set; and.b32 %0, %1, %2; setp.ne.u32 set, %0, 0; vote.sync.ballot.b32 %0, set, -1; }"
               : "=&r"(lanes) : "r"(word), "r"(1u << bit));
  return lanes;
}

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

// --- Bit manipulation within one word.

DEVICE u32 bit_length(u32 value) { return 32 - __clz(value); }
DEVICE u32 bit_length(u64 value) { return 64 - __clzll(value); }

// A word whose lowest `count` bits are set; all of them from 32 on.
DEVICE u32 low_bits(u32 count) { return __funnelshift_lc(~0u, 0, count); }

// `set` where the mask has ones and `clear` elsewhere. Written in C++, constant operands make the
// compiler spend two instructions on it.
DEVICE u32 select_bits(u32 mask, u32 set, u32 clear) {
  u32 result;
  asm("lop3.b32 %0, %1, %2, %3, 0xe2;" : "=r"(result) : "r"(set), "r"(mask), "r"(clear));
  return result;
}

// In C++ this becomes a selection and an addition, where one conditional addition will do.
DEVICE u32 add_if(bool wanted, u32 total, u32 addend) {
  asm("{ .reg .pred wanted; setp.ne.u32 wanted, %1, 0; @wanted add.u32 %0, %0, %2; }"
      : "+r"(total) : "r"(u32(wanted)), "r"(addend));
  return total;
}

// The position of the highest one, or ~0 if there is none: one instruction where __clz takes two.
DEVICE u32 highest_one(u32 word) {
  u32 position;
  asm("bfind.u32 %0, %1;" : "=r"(position) : "r"(word));
  return position;
}

// 0, -1, 1, -2, ... become 0, 1, 2, 3, ...
DEVICE u32 zigzag(u32 value) { return (value << 1) ^ u32(int(value) >> 31); }

// The same for magnitudes below 2^30, in two instructions on Hopper.
DEVICE u32 zigzag_small(u32 value) {
  int if_negative;
  asm("mad.lo.s32 %0, %1, -2, -1;" : "=r"(if_negative) : "r"(value));
  return __viaddmax_s32(value, value, if_negative);
}

DEVICE u32 unzigzag(u32 value) {
  u32 odd;  // 0 or -1
  asm("bfe.s32 %0, %1, 0, 1;" : "=r"(odd) : "r"(value));
  return odd * value + (value >> 1);
}

// The longest run of a word's leading bits that holds fewer than `ones` ones.
DEVICE u32 bits_before_one(u32 word, u32 ones) {
  u32 length = 0;
#pragma unroll
  for (u32 more = 16; more > 0; more /= 2)
    if (__popc(word >> (32 - length - more)) < ones) length += more;
  return length;
}
