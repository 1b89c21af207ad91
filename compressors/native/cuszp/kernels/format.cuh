// The fields of the stream that do not depend on the mode. docs/stream-format.md describes them.
#pragma once
#include "layout.cuh"
#include "quantiser.cuh"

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

  static DEVICE SheetEntry of(u32 words, bool has_outliers, u32 coder_flags) {
    return {u16(words | u32(has_outliers) << 10 | coder_flags << 11)};
  }
  DEVICE u32 words() const { return bits & 1023; }
  DEVICE bool has_outliers() const { return bits & 1024; }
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

// --- The codes of one lane's patch.

// Returns whether the decoder will give back every value of this lane within the bound.
template <class L, class T>
DEVICE bool quantise(const Quantiser<T>& quantiser, const T* sheet, Patch& codes) {
  T values[32];
  read_patch<L>(sheet, values);
  bool kept = true;
#pragma unroll
  for (int slot = 0; slot < L::slots; ++slot) {
    codes[slot] = quantiser.code(values[slot]);
    kept &= keeps_bound(quantiser, values[slot], codes[slot]);
  }
  return kept;
}

// --- Values that quantising cannot keep within the bound are stored exactly, at the end of their sheet:
//   literals | literal masks | fill masks | fill | lanes with literals | lanes with fills
// The fill is the sheet's first outlier. Its repeats cost a mask bit each, which suits land masks.

template <class T>
struct Outliers {
  bool present = false;  // anywhere in the sheet
  T fill = 0;
  u32 fills = 0, literals = 0;  // slots of this lane

  DEVICE u32 words() const {
    if (!present) return 0;
    const u32 own = __popc(literals) * VALUE_WORDS<T> + (literals != 0) + (fills != 0);
    return warp_sum(own) + VALUE_WORDS<T> + 2;
  }
};

// Where this lane's fields lie, in words back from the end of the sheet.
template <class T>
struct OutlierPlaces {
  static constexpr u32 fill = 2 + VALUE_WORDS<T>;
  u32 fill_mask, literal_mask, masks_start;

  DEVICE OutlierPlaces(u32 lanes_with_fills, u32 lanes_with_literals) {
    const u32 fill_masks_start = fill + __popc(lanes_with_fills);
    masks_start = fill_masks_start + __popc(lanes_with_literals);
    fill_mask = fill_masks_start - rank_among(lanes_with_fills);
    literal_mask = masks_start - rank_among(lanes_with_literals);
  }
  DEVICE u32 first_literal(u32 literals) const {
    const u32 own = __popc(literals), through = warp_scan(own);
    return masks_start + (from_lane(through, 31) - through + own) * VALUE_WORDS<T>;
  }
};

template <class Visit>
DEVICE void for_each_slot(u32 slots, Visit visit) {
  for (; slots; slots &= slots - 1) visit(__ffs(slots) - 1);
}

// An outlier's code is never used, so it takes a neighbour's and leaves a small residual.
template <class L>
DEVICE void bridge_outliers(Patch& codes, u32 sound_slots, u32 zero) {
  u32 carried = zero;
#pragma unroll
  for (int slot = L::slots - 1; slot >= 0; --slot)
    if (has_slot(sound_slots, slot)) carried = codes[slot];
  const u32 first_in_sheet = from_lane(carried, (__ffs(lanes_where(sound_slots)) - 1) % 32u);
  if (!sound_slots) carried = first_in_sheet;
#pragma unroll
  for (int slot = 0; slot < L::slots; ++slot)
    carried = codes[slot] = has_slot(sound_slots, slot) ? codes[slot] : carried;
}

template <class L, class T>
DEVICE Outliers<T> find_outliers(const Quantiser<T>& quantiser, const T* sheet, u32 inside,
                                     Patch& codes) {
  u32 failed = 0;
#pragma unroll 4
  for (u32 slot = 0; slot < L::slots; ++slot) {
    const T value = sheet[L::place_of(slot)];
    failed |= u32(!keeps_bound(quantiser, value, quantiser.code(value))) << slot;
  }
  failed &= inside;

  Outliers<T> found;
  const u32 lanes = lanes_where(failed);
  found.present = lanes;
  if (!found.present) return found;
  found.fill = from_lane(sheet[L::place_of(failed ? __ffs(failed) - 1 : 0)], __ffs(lanes) - 1);
  for_each_slot(failed, [&](u32 slot) {
    found.fills |= u32(same_bits(sheet[L::place_of(slot)], found.fill)) << slot;
  });
  found.literals = failed & ~found.fills;
  bridge_outliers<L>(codes, inside & ~failed, Quantiser<T>::ZERO);
  return found;
}

// Literals are read again from the array: their copy in shared memory has made way for the next tile.
template <class L, class T>
DEVICE void write_outliers(const Outliers<T>& found, const T* origin, u32 pitch, u32* end) {
  const u32 lanes_with_fills = lanes_where(found.fills), lanes_with_literals = lanes_where(found.literals);
  const OutlierPlaces<T> places(lanes_with_fills, lanes_with_literals);
  if (lane() == 0) {
    end[-1] = lanes_with_fills;
    end[-2] = lanes_with_literals;
    store_value(end - places.fill, found.fill);
  }
  if (found.fills) *(end - places.fill_mask) = found.fills;
  if (found.literals) *(end - places.literal_mask) = found.literals;
  u32* literal = end - places.first_literal(found.literals);
  for_each_slot(found.literals, [&](u32 slot) {
    store_value(literal, origin[L::row(slot) * pitch + L::column(slot)]);
    literal += VALUE_WORDS<T>;
  });
}

// Overwrites decoded values with the exact ones. Fields that a damaged sheet cannot hold are ignored.
template <class L, class T>
DEVICE void restore_outliers(const u32* end, u32 sheet_words, u32 inside, T* origin, u32 pitch) {
  if (sheet_words < OutlierPlaces<T>::fill) return;
  const u32 lanes_with_fills = end[-1], lanes_with_literals = end[-2];
  const OutlierPlaces<T> places(lanes_with_fills, lanes_with_literals);
  if (places.masks_start > sheet_words) return;
  const u32 fills = has_slot(lanes_with_fills, lane()) ? *(end - places.fill_mask) : 0;
  const u32 literals = has_slot(lanes_with_literals, lane()) ? *(end - places.literal_mask) : 0;
  const u32 first_literal = places.first_literal(literals);
  if (first_literal > sheet_words) return;

  const T fill = load_value<T>(end - places.fill);
  for_each_slot(fills & inside, [&](u32 slot) { origin[L::row(slot) * pitch + L::column(slot)] = fill; });
  const u32* literal = end - first_literal;
  for_each_slot(literals & inside, [&](u32 slot) {
    origin[L::row(slot) * pitch + L::column(slot)] = load_value<T>(literal);
    literal += VALUE_WORDS<T>;
  });
}
