// Values that quantising cannot keep within the bound are stored exactly, at the end of their sheet:
//   literals | literal masks | fill masks | fill | lanes with literals | lanes with fills
// The fill is the sheet's first exception. Its repeats cost a mask bit each, which suits land masks.
#pragma once
#include "format.cuh"
#include "quantise.cuh"

template <class T>
struct Exceptions {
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
struct ExceptionPlaces {
  static constexpr u32 fill = 2 + VALUE_WORDS<T>;
  u32 fill_mask, literal_mask, masks_start;

  DEVICE ExceptionPlaces(u32 lanes_with_fills, u32 lanes_with_literals) {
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

// An exception's code is never used, so it takes a neighbour's and leaves a small residual.
template <class L>
DEVICE void bridge_exceptions(Patch& codes, u32 sound_slots, u32 zero) {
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
DEVICE Exceptions<T> find_exceptions(const Quantiser<T>& quantiser, const T* sheet, u32 inside,
                                     Patch& codes) {
  u32 failed = 0;
#pragma unroll 4
  for (u32 slot = 0; slot < L::slots; ++slot) {
    const T value = sheet[L::place_of(slot)];
    failed |= u32(!keeps_bound(quantiser, value, quantiser.code(value))) << slot;
  }
  failed &= inside;

  Exceptions<T> found;
  const u32 lanes = lanes_where(failed);
  found.present = lanes;
  if (!found.present) return found;
  found.fill = from_lane(sheet[L::place_of(failed ? __ffs(failed) - 1 : 0)], __ffs(lanes) - 1);
  for_each_slot(failed, [&](u32 slot) {
    found.fills |= u32(same_bits(sheet[L::place_of(slot)], found.fill)) << slot;
  });
  found.literals = failed & ~found.fills;
  bridge_exceptions<L>(codes, inside & ~failed, Quantiser<T>::ZERO);
  return found;
}

// Literals are read again from the array: their copy in shared memory has made way for the next tile.
template <class L, class T>
DEVICE void write_exceptions(const Exceptions<T>& found, const T* origin, u32 pitch, u32* end) {
  const u32 lanes_with_fills = lanes_where(found.fills), lanes_with_literals = lanes_where(found.literals);
  const ExceptionPlaces<T> places(lanes_with_fills, lanes_with_literals);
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
DEVICE void restore_exceptions(const u32* end, u32 sheet_words, u32 inside, T* origin, u32 pitch) {
  if (sheet_words < ExceptionPlaces<T>::fill) return;
  const u32 lanes_with_fills = end[-1], lanes_with_literals = end[-2];
  const ExceptionPlaces<T> places(lanes_with_fills, lanes_with_literals);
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
