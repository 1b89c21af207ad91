// The fields of the stream that do not depend on the mode. docs/stream-format.md describes them.
#pragma once
#include "layout.cuh"

enum TileKind : u32 { CODED, RAW, CONSTANT };

// The index has one entry per tile: its kind, and its end in words from the end of the index.
struct IndexEntry {
  u64 bits;

  static DEVICE IndexEntry of(TileKind kind, u64 end) { return {u64(kind) << 62 | end}; }
  DEVICE TileKind kind() const { return TileKind(bits >> 62); }
  DEVICE u64 end() const { return bits & ((1ull << 62) - 1); }
};

// A coded tile starts with a directory of one entry per sheet.
struct SheetEntry {
  u16 bits;

  static DEVICE SheetEntry of(u32 words, bool has_exceptions, u32 coder_flags) {
    return {u16(words | u32(has_exceptions) << 10 | coder_flags << 11)};
  }
  DEVICE u32 words() const { return bits & 1023; }
  DEVICE bool has_exceptions() const { return bits & 1024; }
  DEVICE u32 coder_flags() const { return bits >> 11; }
};

template <class T>
constexpr u32 DIRECTORY_WORDS = TILE_SHEETS<T> * sizeof(SheetEntry) / 4;

// A longer sheet makes its tile raw. This keeps the encoder within Turing's 64 KiB of shared memory.
constexpr u32 MAX_SHEET_WORDS = 960;

template <class T>
constexpr u32 VALUE_WORDS = sizeof(T) / 4;

// Values in the stream are aligned to words only.
DEVICE void store_value(u32* words, float value) { words[0] = __float_as_uint(value); }
DEVICE void store_value(u32* words, double value) {
  words[0] = __double2loint(value);
  words[1] = __double2hiint(value);
}

template <class T>
DEVICE T load_value(const u32* words) {
  if constexpr (sizeof(T) == 4) return __uint_as_float(words[0]);
  else return __hiloint2double(words[1], words[0]);
}

DEVICE bool same_bits(float a, float b) { return __float_as_uint(a) == __float_as_uint(b); }
DEVICE bool same_bits(double a, double b) {
  return __double_as_longlong(a) == __double_as_longlong(b);
}
