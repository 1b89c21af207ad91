// The symbols that pass between a predictor and the entropy coder. See ../layout.py.
#pragma once
#include "memory.cuh"

using Real = REAL;

constexpr int Z = 0, Y = 1, X = 2;

// A symbol is one byte: a zigzag code, or one of these two. With either, the code is in `wide_codes`.
constexpr u32 WIDE = 254, EXACT = 255;
constexpr u32 EACH_BYTE = 0x01010101, HIGH_BITS = 0x80 * EACH_BYTE;

// The symbols of one pass, four to a word, in rows of `pitch` words.
struct Grid {
  u64 first_word;
  u32 depth, height, width, pitch;
  u32 origin, strides[3];
  u32 first_chunk, row_shift, columns, bricks_down, column_bricks;
  u32 axis, stencil, padding;

  DEVICE u32 word(u32 z, u32 y, u32 x) const { return (z * height + y) * pitch + x / 4; }
  DEVICE u32 index(u32 z, u32 y, u32 x) const {
    return origin + z * strides[Z] + y * strides[Y] + x * strides[X];
  }
};

DEVICE u32 bits_of(float value) { return __float_as_uint(value); }
DEVICE u64 bits_of(double value) { return __double_as_longlong(value); }

struct Status {
  u64 payload_bytes;
  u32 damaged;
};

// A plan's scratch memory, and the sizes that every kernel needs.
struct Workspace {
  u32* symbols;
  u32* wide_codes;  // by index in the array, and touched only where a symbol says so
  Grid* grids;      // for the orders that were chosen
  const Grid* candidates;
  u32* bricks;      // the encoder's records of them
  u32* chunk_bits;  // first their lengths, then their starts
  u32* bundle_ends;
  Status* status;
  u32 values, passes, bundles, index_start;
};

DEVICE u64 body_start(const Workspace& work) { return work.index_start + 4ull * work.bundles; }
DEVICE u64 array_bytes(const Workspace& work) { return work.values * sizeof(Real); }

// Follows the longest payload in a buffer. It is no part of a stream.
struct Footer {
  u32 payload_words;
  u32 check;  // ties it to its payload, in case another was copied over that one

  // The last word of the index, or what a verbatim array has in its place.
  static DEVICE u32 checked_word(const void* payload, const Workspace& work) {
    return static_cast<const u32*>(payload)[body_start(work) / 4 - 1];
  }
};

// Of a payload or whole buffer of `given` bytes. None if a buffer's footer is not that of its payload.
DEVICE u64 payload_bytes(const u8* payload, u64 given, const Workspace& work) {
  if (given <= array_bytes(work)) return given;
  const Footer footer = *reinterpret_cast<const Footer*>(payload + array_bytes(work));
  const u64 bytes = 4ull * footer.payload_words;
  const bool fits = bytes >= body_start(work) && bytes <= array_bytes(work);
  return fits && footer.check == ~Footer::checked_word(payload, work) ? bytes : 0;
}

DEVICE u32 symbol_of(u32 word, int position) { return __byte_perm(word, 0, 0x4440 + position); }

DEVICE u32 word_of(const u32 (&symbols)[4]) {
  const u32 first_two = __byte_perm(symbols[0], symbols[1], 0x40);
  return __byte_perm(first_two, __byte_perm(symbols[2], symbols[3], 0x40), 0x5410);
}

DEVICE u32 zigzag_bytes(u32 word) { return (word << 1 & ~EACH_BYTE) ^ (word >> 7 & EACH_BYTE) * 255; }
DEVICE u32 unzigzag_bytes(u32 word) { return (word >> 1 & ~HIGH_BITS) ^ (word & EACH_BYTE) * 255; }

// Whether any of the four is WIDE or EXACT.
DEVICE bool has_wide(u32 word) { return ((word & ~HIGH_BITS) + 2 * EACH_BYTE) & word & HIGH_BITS; }

DEVICE u32 store_symbol(u32 code, bool exact, u32* wide_code) {
  if (code < WIDE && !exact) return code;
  *wide_code = code;
  return exact ? EXACT : WIDE;
}

DEVICE u32 code_of(u32 symbol, const u32* wide_code) { return symbol < WIDE ? symbol : *wide_code; }

// --- Four values along x, which is what a predictor's thread works on.

using Quad = Vector<Real, 4>;

// A value that would need this many steps is stored exactly.
constexpr Real MAX_CODE = sizeof(Real) == 4 ? (1 << 22) - 2 : (1 << 30) - 2;

DEVICE bool is_aligned(const Real* address) { return reinterpret_cast<u64>(address) % 16 == 0; }

// How many of four positions from `first` on lie before `end`.
DEVICE u32 count_before(u32 first, u32 end) { return first < end ? min(end - first, 4u) : 0; }

DEVICE Quad gather_quad(const Real* first, u32 stride, u32 count) {
  Quad quad{};
#pragma unroll
  for (u32 each = 0; each < 4; ++each)
    if (each < count) quad.at[each] = first[each * stride];
  return quad;
}

DEVICE Quad load_quad(const Real* first, u32 count) {
  return count == 4 && is_aligned(first) ? vector_at<4>(first) : gather_quad(first, 1, count);
}

DEVICE void start_quad_copy(Real* shared, const Real* first, u32 count) {
  constexpr int together = 16 / sizeof(Real);
  if (count < 4 || !is_aligned(first)) vector_at<4>(shared) = gather_quad(first, 1, count);
  else
    for (int each = 0; each < 4; each += together) start_copy<together>(shared + each, first + each, true);
}

DEVICE void store_quad(Real* first, const Quad& quad, u32 count) {
  if (count == 4 && is_aligned(first)) {
    vector_at<4>(first) = quad;
    return;
  }
#pragma unroll
  for (u32 each = 0; each < 4; ++each)
    if (each < count) first[each] = quad.at[each];
}
