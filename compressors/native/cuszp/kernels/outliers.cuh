// Values that get no code are stored exactly, at the end of their sheet:
//   literals | literal masks | fill masks | fill | lanes with literals | lanes with fills
// The fill is the sheet's first outlier. Its repeats cost a mask bit each, which suits land masks.
#pragma once
#include "quantisers.cuh"

// The high word from which a sheet's magnitudes are outliers. Far values get codes only where the first
// slots of the patches show them to be the field itself, and not its spikes or its fill value.
DEVICE u32 outlier_limit(const Ranges& ranges, Bits first_magnitude, u32 inside) {
  const u32 high = high_word(first_magnitude);
  const bool near = inside && high < ranges.far, far = high >= ranges.far && high < ranges.end;
  const Bits first_far = from_lane(first_magnitude, (__ffs(lanes_where(far)) - 1) % 32u);
  const bool many = __popc(lanes_where(far && first_magnitude != first_far)) > __popc(lanes_where(near)) + 1;
  return many || any_lane(near && high >= ranges.border) ? ranges.end : ranges.far;
}

// The slots whose high word, without its sign, is at least `limit`.
DEVICE u32 slots_from_limit(const Values& values, u32 limit) {
  return ~slots_where_negative(values, [&](Bits value) {
    // One instruction fewer than with integers. A difference that is NaN has no sign.
    if constexpr (!IS_DOUBLE) return u32(bits_of(fabs(real_of(value)) - real_of(Bits(limit))));
    else return high_word(value & ~SIGN) - limit;
  });
}

// The value in the first of some slots of this lane; if it has none, in the first of any lane; or else zero.
DEVICE Bits first_of_lane_or_sheet(const Bits* sheet, u32 slots) {
  const Bits own = slots ? sheet[Sheets::place_of(__ffs(slots) - 1)] : 0;
  const Bits of_sheet = from_lane(own, (__ffs(lanes_where(slots)) - 1) % 32u);
  return slots ? own : of_sheet;
}

// An outlier's code is never used, so it takes a neighbour's value and leaves a small residual.
DEVICE void bridge_outliers(Values& values, u32 sound_slots, Bits carried) {
#pragma unroll
  for (int slot = 0; slot < Sheets::slots; ++slot)
    carried = values[slot] = has_slot(sound_slots, slot) ? values[slot] : carried;
}

// Where this lane's fields lie, in words back from the end of the sheet.
struct OutlierPlaces {
  static constexpr u32 fill = 2 + VALUE_WORDS;
  u32 fill_mask, literal_mask, masks_start;

  DEVICE OutlierPlaces(u32 lanes_with_fills, u32 lanes_with_literals) {
    const u32 fill_masks_start = fill + __popc(lanes_with_fills);
    masks_start = fill_masks_start + __popc(lanes_with_literals);
    fill_mask = fill_masks_start - rank_among(lanes_with_fills);
    literal_mask = masks_start - rank_among(lanes_with_literals);
  }
  DEVICE u32 first_literal(u32 literals) const {
    const u32 own = __popc(literals), through = warp_scan(own);
    return masks_start + (from_lane(through, 31) - through + own) * VALUE_WORDS;
  }
};

DEVICE Bits first_outlier(const Bits* sheet, u32 failed) {
  return from_lane(sheet[Sheets::place_of(failed ? __ffs(failed) - 1 : 0)], __ffs(lanes_where(failed)) - 1);
}

struct Outliers {
  u32 present = false;          // anywhere in the sheet
  u32 fills = 0, literals = 0;  // slots of this lane

  static DEVICE Outliers of(u32 failed, u32 same_as_fill) {
    return {true, failed & same_as_fill, failed & ~same_as_fill};
  }

  DEVICE u32 words() const {
    if (!present) return 0;
    const u32 own = __popc(literals) * VALUE_WORDS + (literals != 0) + (fills != 0);
    return warp_sum(own) + OutlierPlaces::fill;
  }

  // Literals are read again from the array: their copy in shared memory has made way for the next tile.
  DEVICE void write(Bits fill, const Bits* origin, u32 pitch, u32* end) const {
    const u32 lanes_with_fills = lanes_where(fills), lanes_with_literals = lanes_where(literals);
    const OutlierPlaces places(lanes_with_fills, lanes_with_literals);
    if (lane() == 0) {
      end[-1] = lanes_with_fills;
      end[-2] = lanes_with_literals;
      store_value(end - places.fill, fill);
    }
    if (fills) *(end - places.fill_mask) = fills;
    if (!lanes_with_literals) return;
    if (literals) *(end - places.literal_mask) = literals;
    u32* literal = end - places.first_literal(literals);
    for_each_slot(literals, [&](u32 slot) {
      store_value(literal, origin[Sheets::row(slot) * pitch + Sheets::column(slot)]);
      literal += VALUE_WORDS;
    });
  }
};

// The outliers of a sheet that ends at `end`. If it is too short for their masks, it has none.
class StoredOutliers {
 public:
  DEVICE StoredOutliers(const u32* end, u32 sheet_words) : end(end), sheet_words(sheet_words) {
    if (sheet_words < OutlierPlaces::fill) return;
    if (OutlierPlaces(end[-1], end[-2]).masks_start > sheet_words) return;
    lanes_with_fills = end[-1], lanes_with_literals = end[-2];
  }

  DEVICE bool has_literals() const { return lanes_with_literals; }
  DEVICE Bits fill() const { return lanes_with_fills ? load_value(end - OutlierPlaces::fill) : 0; }
  DEVICE u32 fills() const { return has_slot(lanes_with_fills, lane()) ? *(end - places().fill_mask) : 0; }

  // Overwrites decoded values in the array.
  DEVICE void restore_literals(u32 inside, Bits* origin, u32 pitch) const {
    const u32 literals = has_slot(lanes_with_literals, lane()) ? *(end - places().literal_mask) : 0;
    const u32 first = places().first_literal(literals);
    if (first > sheet_words) return;
    const u32* literal = end - first;
    for_each_slot(literals & inside, [&](u32 slot) {
      origin[Sheets::row(slot) * pitch + Sheets::column(slot)] = load_value(literal);
      literal += VALUE_WORDS;
    });
  }

 private:
  const u32* end;
  u32 sheet_words, lanes_with_fills = 0, lanes_with_literals = 0;

  DEVICE OutlierPlaces places() const { return {lanes_with_fills, lanes_with_literals}; }
};
