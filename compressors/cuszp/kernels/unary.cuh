// Unary codes in a bit string that a warp shares. A number n is n zeros and a one; bits fill each
// word from the top. They move a quarter of a patch at a time, which the encoder fits in one word.
#pragma once
#include "layout.cuh"

constexpr int QUARTER = 8;
constexpr int UNARY_WORDS_PER_LANE = 3;

// The codes of a quarter's values, less their `shift` low bits, at the top of a word.
DEVICE u32 unary_quarter(const Patch& patch, int quarter, u32 shift) {
  u32 bits = 0;
#pragma unroll
  for (int i = QUARTER - 1; i >= 0; --i)
    bits = __funnelshift_r(bits, 1, (patch[quarter * QUARTER + i] >> shift) + 1);
  return bits;
}

DEVICE u32 unary_length(u32 bits) { return bits ? 33 - __ffs(bits) : 0; }

// ORs the top of `bits` into a cleared string.
DEVICE void put_bits(u32* string, u32 position, u32 bits) {
  const u32 first = bits >> position % 32, second = __funnelshift_r(0, bits, position);
  if (first) atomicOr(string + position / 32, first);
  if (second) atomicOr(string + position / 32 + 1, second);
}

// The 32 bits from `position` on. The clamp keeps a damaged string's reads in shared memory.
DEVICE u32 get_bits(const u32* string, u32 position) {
  const u32 word = min(position / 32, 32 * UNARY_WORDS_PER_LANE);
  return __funnelshift_l(string[word + 1], string[word], position);
}

// The position just after the string's first `ones` ones. Every code ends in a one, so each lane
// finds its own codes by counting, and the stream needs no lengths.
DEVICE u32 position_after_ones(const u32* string, u32 ones) {
  u32 own = 0;
#pragma unroll
  for (int i = 0; i < UNARY_WORDS_PER_LANE; ++i) own += __popc(string[lane() * UNARY_WORDS_PER_LANE + i]);
  const u32 before = warp_scan(own) - own;

  u32 holder = 0;
#pragma unroll
  for (u32 more = 16; more > 0; more /= 2)
    if (from_lane(before, holder + more) < ones) holder += more;

  u32 word = holder * UNARY_WORDS_PER_LANE, left = ones - from_lane(before, holder);
#pragma unroll
  for (int i = 1; i < UNARY_WORDS_PER_LANE; ++i) {
    const u32 in_word = __popc(string[word]);
    if (in_word < left) left -= in_word, ++word;
  }
  return ones ? 32 * word + bits_before_one(string[word], left) + 1 : 0;
}

// Adds `unit` times each of the eight numbers at the top of `bits` to a quarter; returns their length.
DEVICE u32 add_unary_quarter(u32 bits, u32 unit, int quarter, Patch& patch) {
  u32 length = QUARTER;
#pragma unroll
  for (int i = 0; i < QUARTER; ++i) {
    const u32 number = leading_zeros(bits);
    bits = shift_left(bits, number) * 2;
    patch[quarter * QUARTER + i] += number * unit;
    length += number;
  }
  return length;
}
