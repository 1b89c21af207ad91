// Bit manipulation within one word.
#pragma once
#include "warp.cuh"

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
