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

// One instruction where __clz takes two, at the price of returning ~0 for an empty word.
DEVICE u32 leading_zeros(u32 word) {
  u32 count;
  asm("bfind.shiftamt.u32 %0, %1;" : "=r"(count) : "r"(word));
  return count;
}

// Shifts that give 0 from 32 places on, where C++ leaves the result undefined.
DEVICE u32 shift_left(u32 word, u32 places) { return __funnelshift_lc(0, word, places); }
DEVICE u32 shift_right(u32 word, u32 places) { return __funnelshift_rc(word, 0, places); }

// 0, -1, 1, -2, ... become 0, 1, 2, 3, ...
DEVICE u32 zigzag(u32 value) { return (value << 1) ^ u32(int(value) >> 31); }
DEVICE u32 unzigzag(u32 value) { return (value >> 1) ^ (0 - (value & 1)); }

// The longest run of a word's leading bits that holds fewer than `ones` ones.
DEVICE u32 bits_before_one(u32 word, u32 ones) {
  u32 length = 0;
#pragma unroll
  for (u32 more = 16; more > 0; more /= 2)
    if (__popc(word >> (32 - length - more)) < ones) length += more;
  return length;
}
