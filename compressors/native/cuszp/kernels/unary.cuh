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

DEVICE u32 unary_length(u32 bits) { return highest_one(__brev(bits)) + 1; }

// ORs the top of `bits` into a cleared string, touching no word beyond `last_word`.
DEVICE void put_bits(u32* string, u32 last_word, u32 position, u32 bits) {
  atomicOr(string + min(position / 32, last_word), __funnelshift_r(bits, 0, position));
  atomicOr(string + min(position / 32 + 1, last_word), __funnelshift_r(0, bits, position));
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

  const u32* word = string + holder * UNARY_WORDS_PER_LANE;
  u32 position = 32 * UNARY_WORDS_PER_LANE * holder, left = ones - from_lane(before, holder), bits = word[0];
#pragma unroll
  for (int i = 1; i < UNARY_WORDS_PER_LANE; ++i)
    if (const u32 next = word[i], in_word = __popc(bits); in_word < left)
      left -= in_word, position += 32, bits = next;
  return position + bits_before_one(bits, left) + (ones > 0);
}

// Reading finds each one's position p rather than the number, 31 - p. Slots that start from this
// offset make up for that at no cost.
DEVICE u32 unary_offset(u32 shift) { return 31 << shift; }

// Adds the eight numbers at the top of `bits`, moved up by `shift`, to a quarter; returns their length.
DEVICE u32 add_unary_quarter(u32 bits, u32 shift, int quarter, Patch& patch) {
  const u32 weight = ~low_bits(shift);  // -2^shift
  u32 length = 32 * QUARTER;
#pragma unroll
  for (int i = 0; i < QUARTER; ++i) {
    const u32 position = highest_one(bits);
    bits = __funnelshift_r(0, bits, position);
    patch[quarter * QUARTER + i] += position * weight;
    length -= position;
  }
  return length;
}
