// Bit planes of a patch: plane j is a word whose bit i is bit j of slot i.
#pragma once
#include "layout.cuh"

// Transposes four 8x8 bit matrices at once, one in each byte position of the eight words.
DEVICE void transpose_bytes(u32 (&words)[8]) {
#pragma unroll
  for (int distance = 4; distance > 0; distance /= 2) {
    const u32 low = distance == 4 ? 0x0f0f0f0f : distance == 2 ? 0x33333333 : 0x55555555;
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      if (i & distance) continue;
      const u32 first = words[i], second = words[i + distance];
      words[i] = select_bits(low, first, second << distance);
      words[i + distance] = select_bits(low, first >> distance, second);
    }
  }
}

// Writes the lowest `count` planes, eight at a time, until no lane of the warp needs more.
DEVICE void write_planes(const Patch& patch, u32 count, u32* planes) {
#pragma unroll 1
  for (u32 byte = 0; any_lane(count > 8 * byte); ++byte) {
    const u32 of_both = 0x40 + 0x11 * byte;
    u32 words[8];
#pragma unroll
    for (int i = 0; i < 8; ++i)
      words[i] = __byte_perm(__byte_perm(patch[i], patch[i + 8], of_both),
                             __byte_perm(patch[i + 16], patch[i + 24], of_both), 0x5410);
    transpose_bytes(words);
#pragma unroll
    for (int i = 0; i < 8; ++i)
      if (8 * byte + i < count) planes[8 * byte + i] = words[i];
  }
}

DEVICE void read_byte_of_planes(const u32* planes, u32 count, u32 byte, u32 (&words)[8]) {
#pragma unroll
  for (int i = 0; i < 8; ++i) words[i] = 8 * byte + i < count ? planes[8 * byte + i] : 0;
  transpose_bytes(words);
}

// One byte of a word, plus `addend`.
DEVICE u32 add_byte(u32 word, int byte, u32 addend) { return __dp4a(word, 1u << 8 * byte, addend); }

// The inverse of write_planes, with `offset` added to every slot.
DEVICE void read_planes(const u32* planes, u32 count, u32 offset, Patch& patch) {
  u32 words[8] = {};
  if (any_lane(count > 0)) read_byte_of_planes(planes, count, 0, words);
#pragma unroll
  for (int slot = 0; slot < 32; ++slot) patch[slot] = add_byte(words[slot % 8], slot / 8, offset);
#pragma unroll 1
  for (u32 byte = 1, weight = 256; any_lane(count > 8 * byte); ++byte, weight *= 256) {
    read_byte_of_planes(planes, count, byte, words);
#pragma unroll
    for (int slot = 0; slot < 32; ++slot)
      patch[slot] += __byte_perm(words[slot % 8], 0, 0x4440 + slot / 8) * weight;
  }
}
