// What passes between the kernels: the schedule of passes, and the symbols. See ../layout.py.
#pragma once
#include "memory.cuh"

using Real = REAL;

constexpr int Z = 0, Y = 1, X = 2;
constexpr u32 BRICK_ROWS = 16, BRICK_SLOTS = 4 * BRICK_ROWS, BUNDLE_GROUPS = 16, BUNDLE_BRICKS = 32 * BUNDLE_GROUPS;
constexpr u32 MAX_PASSES = 34, MAX_STAGES = 24, MAX_ANCHORS = 16, STENCILS = 5, TIGHTENINGS = 5;
constexpr u32 REAL_WORDS = sizeof(Real) / 4;

// A value that would need this many steps is stored exactly.
constexpr Real MAX_CODE = sizeof(Real) == 4 ? (1 << 22) - 2 : (1 << 30) - 2;

DEVICE u32 bits_of(float value) { return __float_as_uint(value); }
DEVICE u64 bits_of(double value) { return __double_as_longlong(value); }
using Bits = decltype(bits_of(Real()));
DEVICE float real_of(u32 bits) { return __uint_as_float(bits); }
DEVICE double real_of(u64 bits) { return __longlong_as_double(bits); }

DEVICE u32 divide_up(u32 count, u32 unit) { return (count + unit - 1) / unit; }

// Of a length that is not zero, rounding up.
DEVICE u32 halved(u32 length, u32 times) { return __funnelshift_rc(length - 1, 0, times) + 1; }

DEVICE void prefetch_to_l1(const void* address) { asm volatile("prefetch.global.L1 [%0];" ::"l"(address)); }

// --- Symbols. Each is a byte: a zigzag code, or one of these two. With either, the code is in `wide_codes`.

constexpr u32 WIDE = 254, EXACT = 255;
constexpr u32 EACH_BYTE = 0x01010101, HIGH_BITS = 0x80 * EACH_BYTE;

// Of a row: the four symbols in one word.
using Codes = Vector<u32, 4>;

DEVICE u32 symbol_of(u32 word, int position) { return __byte_perm(word, 0, 0x4440 + position); }

DEVICE u32 word_of(const u32* symbols) {
  const u32 first_two = __byte_perm(symbols[0], symbols[1], 0x40);
  return __byte_perm(first_two, __byte_perm(symbols[2], symbols[3], 0x40), 0x5410);
}

DEVICE Codes codes_of(u32 word) {
  return {symbol_of(word, 0), symbol_of(word, 1), symbol_of(word, 2), symbol_of(word, 3)};
}

// Whether any of the four is WIDE or EXACT.
DEVICE bool has_wide(u32 word) { return ((word & ~HIGH_BITS) + 2 * EACH_BYTE) & word & HIGH_BITS; }

DEVICE bool has_exact(u32 word) { return ((word & ~HIGH_BITS) + EACH_BYTE) & word & HIGH_BITS; }

// The word for any four codes. `exact` has a bit for each.
DEVICE u32 narrow_codes(const Codes& codes, u32 exact, Codes* wide_codes) {
  u32 symbols[4];
#pragma unroll
  for (int each = 0; each < 4; ++each) symbols[each] = exact >> each & 1 ? EXACT : min(codes.at[each], WIDE);
  const u32 word = word_of(symbols);
  if (has_wide(word)) *wide_codes = codes;
  return word;
}

DEVICE Codes widen_codes(u32 word, const Codes* wide_codes) {
  Codes codes{};
  if (has_wide(word)) codes = *wide_codes;
#pragma unroll
  for (int each = 0; each < 4; ++each)
    if (symbol_of(word, each) < WIDE) codes.at[each] = symbol_of(word, each);
  return codes;
}

// --- The schedule. The passes depend on the data, so it is made on the GPU.

DEVICE void put_axis_first(const u32 (&from)[3], u32 axis, u32 (&to)[3]) {
  to[0] = axis == Z ? from[Z] : axis == Y ? from[Y] : from[X];
  to[1] = axis == Z ? from[Y] : from[Z];
  to[2] = axis == X ? from[Y] : from[X];
}

// The points of one pass. Their symbols lie brick by brick, four along the pass's axis to a word.
struct alignas(16) Grid {
  u32 points[3], known;  // `known` points lie on each line before the pass
  u32 shifts[3];         // a brick has 2 to these powers rows along each dimension
  u32 first_word;
  u32 jumps[3];  // in words, from where a brick would go on to where the next one starts
  u32 axis;
  u32 strides[3], origin;  // in the array
  u32 bricks[2];           // along the second and third dimension
  u32 stencil, tightening;
  u32 top_strides[3];  // among the points of the top stage
  u16 later_axes;      // of the passes after it in its stage
  u16 later_levels;    // those of them that are along its own axis

  DEVICE u32 word(u32 row, u32 j, u32 k) const {
    return first_word + row + (j << shifts[2]) + k + (row >> shifts[0]) * jumps[0] + (j >> shifts[1]) * jumps[1] +
           (k >> shifts[2]) * jumps[2];
  }
  // From an even row's word to the next row's.
  DEVICE u32 row_step() const { return shifts[0] ? 1 : 1 + jumps[0]; }
  DEVICE u32 index(u32 i, u32 j, u32 k) const { return origin + i * strides[0] + j * strides[1] + k * strides[2]; }
};

// Passes along different axes, which a block runs on one tile after another. The top stage is different: it
// has all the passes that leave at most so many points, and one tile.
constexpr u32 TOP_POINTS = 4096;

// An array with one long axis would need a stage for each pass. Its tiles are long enough for a wider halo, so a
// stage may instead have several passes along that axis, and no others.
constexpr u32 LINE_SHIFT = 10, LINE_LEVELS = 3;

struct alignas(16) Stage {
  u32 extents[3], axes;      // of its points after the last pass
  u32 strides[3], end_pass;  // of those points in the array
  u32 tiles_down, tiles_across, first_tile, end_tile;
  u32 first_pass, levels;  // the second is 1, but for a line
};

enum Method : u32 { NOTHING, VERBATIM, SPLINE, LORENZO };

struct Schedule {
  Method method;
  u32 passes, top_stage, bricks;
  u32 body_start, body_words, anchors;  // the decoder's
  Real anchor_values[MAX_ANCHORS];
  u32 anchor_places[MAX_ANCHORS];
  u32 first_bricks[MAX_PASSES];
  Grid grids[MAX_PASSES];    // from coarse to fine
  Stage stages[MAX_STAGES];  // from fine to coarse

  DEVICE u32 bundles() const { return divide_up(bricks, BUNDLE_BRICKS); }
};

// --- A plan's scratch memory.

// The best payload so far.
struct Outcome {
  u64 payload_bytes;
  u32 exact_values, bundles, is_spline;
};

// It starts as zeros. gpu.py reads the members before `tuned`.
struct State {
  Outcome outcomes[2];  // after each predictor that the encoder tries
  u32 damaged;
  u32 tuned, drawn_tiles, progress, exact_values;
  u64 staged_words;
  u32 costs[MAX_PASSES][STENCILS];
  Schedule schedule;
};
static_assert(sizeof(State) <= 8192);

struct alignas(8) GroupRecord {
  u32 bytes, staged_at;
};

struct alignas(8) BundleRecord {
  u32 bytes_and_groups;  // 32 times the first, plus the second; one addition counts both
  u32 longest;
};

struct Workspace {
  State* state;
  u32* symbols;
  Codes* wide_codes;  // for each word of symbols, and touched only where that says so
  Real* points[2];    // of every other stage. Afterwards, the encoder keeps coded groups from the second on
  GroupRecord* groups;
  BundleRecord* bundles;
  u32 values, most_bundles, staging_words;

  // A group's bricks are interleaved four words at a time, so that neighbouring lanes fill whole sectors both in a
  // predictor and in the entropy coder. So row 4i of a brick lies 32 times 4i words after its first.
  DEVICE u32& symbols_at(u32 word) const {
    return symbols[select_bits(0x7c, word >> 2, select_bits(0x180, word << 5, word))];
  }
  DEVICE u64 array_bytes() const { return values * sizeof(Real); }
  DEVICE u32* staging() const { return reinterpret_cast<u32*>(points[1]); }
};

// --- A payload starts with its length in words and its passes, and ends with this byte.

constexpr u32 FORMAT = 2, LORENZO_BYTE = 0xff, LORENZO_HEAD_WORDS = 2;

DEVICE u32 anchor_word(u32 passes) { return 1 + divide_up(passes, 4); }

// Follows the longest payload in a buffer. It is no part of a stream.
struct Footer {
  u32 payload_words;
  u32 check;  // the complement of the payload's first word, in case another was copied over it
};

DEVICE void copy_verbatim(const Real* __restrict__ from, Real* __restrict__ to, u32 values) {
#pragma unroll 8
  for (u64 each = blockIdx.x * blockDim.x + threadIdx.x; each < values; each += gridDim.x * blockDim.x)
    to[each] = from[each];
}
