// The variant being compiled, and the index and directories. docs/stream-format.md describes the stream.
#pragma once
#include "layout.cuh"

// gpu.py defines the macros.
using Real = REAL;
using Sheets = Layout<PATCH_WIDTH, LANES_ACROSS, STACKED>;

constexpr int SHEETS = TILE_SHEETS<Real>;
constexpr int SHEET_THREADS = 32 * SHEETS;

// --- Values travel as their bits, so that no NaN is ever changed.

DEVICE u32 bits_of(float value) { return __float_as_uint(value); }
DEVICE u64 bits_of(double value) { return __double_as_longlong(value); }
DEVICE float real_of(u32 bits) { return __uint_as_float(bits); }
DEVICE double real_of(u64 bits) { return __longlong_as_double(bits); }

using Bits = decltype(bits_of(Real()));
using Values = Bits[32];  // as a Patch

constexpr u32 VALUE_WORDS = sizeof(Real) / 4;
constexpr bool IS_DOUBLE = VALUE_WORDS == 2;
constexpr int LOW_BITS = 32 * (VALUE_WORDS - 1), MANTISSA_BITS = IS_DOUBLE ? 52 : 23;
constexpr Bits SIGN = Bits(1) << (LOW_BITS + 31);

DEVICE u32 high_word(Bits bits) { return bits >> LOW_BITS; }

DEVICE Bits with_sign_of(Bits value, Bits magnitude) {
  const Bits high = select_bits(1u << 31, high_word(value), high_word(magnitude));
  return high << LOW_BITS | (IS_DOUBLE ? u32(magnitude) : 0);
}

// Values in the stream are aligned to words only.
DEVICE void store_value(u32* words, Bits value) {
  words[0] = value;
  if constexpr (IS_DOUBLE) words[1] = high_word(value);
}

DEVICE Bits load_value(const u32* words) { return words[0] | Bits(words[VALUE_WORDS - 1]) << LOW_BITS; }

// --- The index has one entry per tile: its kind, some traits of each sheet, and its end in words from
// the end of the index.

enum TileKind : u32 { CODED, RAW, CONSTANT };

// The second has one meaning for each kind of quantiser. Only float64 has room for the third.
enum Traits : u32 { EXTENDED = 1, BEYOND_PLAIN = 2, NEGATIVE = 2, LONG = 4 };
constexpr u32 LARGE = 8;  // not stored: the encoder's note that codes may have more than 23 bits
constexpr u32 TRAIT_BITS = 16 / SHEETS;

struct TileLabel {
  u32 bits;

  static DEVICE TileLabel of(TileKind kind, u32 traits = 0) { return {kind << 16 | traits}; }
  DEVICE TileKind kind() const { return TileKind(bits >> 16); }
  DEVICE u32 traits(u32 sheet) const { return bits >> TRAIT_BITS * sheet & low_bits(TRAIT_BITS); }
};

struct IndexEntry {
  static constexpr int END_BITS = 46;
  u64 bits;

  static DEVICE IndexEntry of(TileLabel label, u64 end) { return {u64(label.bits) << END_BITS | end}; }
  DEVICE TileLabel label() const { return {u32(bits >> END_BITS)}; }
  DEVICE u64 end() const { return bits & ((1ull << END_BITS) - 1); }
};

// A coded tile starts with a directory of one entry per sheet.
struct SheetEntry {
  u16 bits;

  static DEVICE SheetEntry of(u32 words, bool has_outliers, u32 coder_flags) {
    return {u16(words % 1024 | u32(has_outliers) << 10 | coder_flags << 11)};
  }
  DEVICE u32 words(u32 traits) const { return bits % 1024 + (traits & LONG ? 1024 : 0); }
  DEVICE bool has_outliers() const { return bits & 1024; }
  DEVICE u32 coder_flags() const { return bits >> 11; }
};

constexpr u32 DIRECTORY_WORDS = SHEETS * sizeof(SheetEntry) / 4;

// A longer sheet makes its tile raw. This keeps the encoder within Turing's 64 KiB of shared memory.
constexpr u32 MAX_SHEET_WORDS = 960 * VALUE_WORDS;

// --- Sets of a patch's slots.

// The slots for which `word(value)` has its top bit set.
template <class Word>
DEVICE u32 slots_where_negative(const Values& values, Word word) {
  u32 slots = 0;
#pragma unroll
  for (int slot = Sheets::slots - 1; slot >= 0; --slot) slots = __funnelshift_l(word(values[slot]), slots, 1);
  return slots;
}

DEVICE u32 slots_equal_to(const Values& values, Bits wanted) {
  u32 slots = 0;
#pragma unroll
  for (int slot = 0; slot < Sheets::slots; ++slot) slots = add_if(values[slot] == wanted, slots, 1u << slot);
  return slots;
}

template <class Visit>
DEVICE void for_each_slot(u32 slots, Visit visit) {
  for (; slots; slots &= slots - 1) visit(__ffs(slots) - 1);
}
