// From a sheet's values to the 32-bit codes that a mode packs, and to all that is stored beside them.
#pragma once
#include "extension.cuh"
#include "outliers.cuh"

// Signed integers order the positive values, and unsigned ones put the largest negative one last.
DEVICE u32 largest_high_word(const Values& values) {
  int positive = 0;
  u32 negative = 0;
#pragma unroll
  for (int slot = 0; slot < Sheets::slots; ++slot)
    positive = max(positive, int(high_word(values[slot]))), negative = max(negative, high_word(values[slot]));
  return max(u32(positive), negative & 0x7fffffff);
}

DEVICE u32 smallest_high_word(const Values& values) {
  int negative = 0x7fffffff;
  u32 positive = ~0u;
#pragma unroll
  for (int slot = 0; slot < Sheets::slots; ++slot)
    negative = min(negative, int(high_word(values[slot]))), positive = min(positive, high_word(values[slot]));
  return min(negative & 0x7fffffff, positive & 0x7fffffff);
}

// Whether three neighbouring values lie many binades apart in half of the patches, as random bits do.
// With an absolute bound, the largest of them must be finite and far. Such a sheet would cost more than its
// values, so no time is spent on it.
DEVICE bool is_noise(const Ranges& ranges, const Values& values) {
  if (Chosen::keeps_signs_apart && !Chosen::is_lossless) return false;
  if (!Chosen::keeps_signs_apart && !any_lane(largest_high_word(values) >= ranges.far)) return false;
  const auto size = [&](int slot) { return high_word(values[slot] & ~SIGN); };
  const u32 a = size(0), b = size(1), c = size(Sheets::patch_width > 2 ? Sheets::patch_width : 2);
  const u32 gap = min(min(__usad(a, b, 0), __usad(a, c, 0)), __usad(b, c, 0)), largest = max(max(a, b), c);
  const bool is_far = Chosen::is_lossless || (largest >= ranges.far && largest < ranges.end);
  return __popc(lanes_where(is_far && gap >= 8 << (MANTISSA_BITS - LOW_BITS))) >= 16;
}

struct QuantisedSheet {
  Outliers outliers;
  Extension extension;
  u32 traits = 0;
  Bits level;  // the fill if there are outliers, or else the first value

  template <class Kind>
  DEVICE QuantisedSheet(const Kind& quantiser, Bits* sheet, Values& values, u32 inside, Patch& codes)
      : level(values[0]) {
    if constexpr (Kind::keeps_signs_apart) code_magnitudes(quantiser, sheet, inside, values, codes);
    else code_values(quantiser, sheet, inside, values, codes);
    if (extension.header.bits) traits |= EXTENDED;
  }

  // Rounding is left for later unless it is cheap, since only a flat sheet needs it.
  DEVICE bool has_unrounded_level() const { return !outliers.present && (Chosen::keeps_signs_apart || traits); }

 private:
  // Coding the values in the registers that they are in would make the usual path spill some.
  template <class Code>
  static DEVICE void code_again_from(Bits* sheet, Values& codes, Code code) {
    if constexpr (IS_DOUBLE) {
      transform_sheet(sheet, code);
      read_patch<Sheets>(sheet, codes);
    } else {
#pragma unroll
      for (int slot = 0; slot < Sheets::slots; slot += Sheets::run) {
        __syncwarp();  // keeps the reads from moving up
        const auto run = vector_at<Sheets::run>(Sheets::slot_in(sheet, slot));
#pragma unroll
        for (int i = 0; i < Sheets::run; ++i) codes[slot + i] = code(run.at[i]);
      }
    }
  }

  template <class Kind>
  DEVICE void code_values(const Kind& quantiser, Bits* sheet, u32 inside, Values& values, Patch& codes) {
    const Ranges& ranges = quantiser.ranges;
    u32 largest = largest_high_word(values), failed = 0;
    if (any_lane(largest >= ranges.plain_end)) {
      if (const u32 limit = outlier_limit(ranges, values[0] & ~SIGN, inside); any_lane(largest >= limit)) {
        failed = inside & slots_from_limit(values, limit);
        level = first_outlier(sheet, failed);
        outliers = Outliers::of(failed, slots_equal_to(values, level));
        bridge_outliers(values, inside & ~failed, first_of_lane_or_sheet(sheet, inside & ~failed));
        largest = largest_high_word(values);
      }
      const bool codes_any = inside & ~failed;
      traits = any_lane(codes_any && largest >= ranges.plain_end) * BEYOND_PLAIN |
               any_lane(codes_any && largest >= ranges.large) * LARGE;
    }
    if (traits) {
      if (outliers.present) replace_patch<Sheets>(sheet, values);
      if (!IS_DOUBLE && all_lanes(largest >= ranges.border) && all_lanes(smallest_high_word(values) >= ranges.border))
        code_again_from(sheet, values, [&](Bits value) { return quantiser.exact_code(value); });
      else code_again_from(sheet, values, [&](Bits value) { return quantiser.code(value); });
      narrow(values, inside & ~failed, codes);
    } else {
#pragma unroll
      for (int slot = 0; slot < Sheets::slots; ++slot) codes[slot] = quantiser.plain_code(values[slot]);
      if (!outliers.present) level = quantiser.plain_value(codes[0]);
    }
  }

  template <class Kind>
  DEVICE void code_magnitudes(const Kind& quantiser, const Bits* sheet, u32 inside, Values& values, Patch& codes) {
    const Ranges& ranges = quantiser.ranges;
    u32 negative = slots_where_negative(values, [](Bits value) { return high_word(value); });
    u32 smallest = ~0u, largest = 0, zeros = 0, failed = 0;
#pragma unroll
    for (int slot = 0; slot < Sheets::slots; ++slot) {
      const u32 high = high_word(values[slot] &= ~SIGN);
      smallest = min(smallest, high), largest = max(largest, high);
    }
    if (any_lane(smallest <= ranges.start)) zeros = inside & slots_equal_to(values, 0);
    if (any_lane(smallest < ranges.start || largest >= ranges.far)) {
      const u32 last = outlier_limit(ranges, values[0], inside) - 1;
      failed = inside & ~zeros & slots_where_negative(values, [&](Bits magnitude) {
        return (high_word(magnitude) - ranges.start) | (last - high_word(magnitude));
      });
    }
    if (any_lane(failed)) {
      level = first_outlier(sheet, failed);
      outliers = Outliers::of(failed, slots_equal_to(values, level & ~SIGN) & (level & SIGN ? negative : ~negative));
    }

    const u32 kept = inside & ~failed;
    negative &= kept;
    if (all_lanes(negative == kept) && any_lane(negative)) traits = NEGATIVE, negative = 0;
    extension.mark(negative, zeros, kept);
    if (any_lane(failed | zeros))
      bridge_outliers(values, kept & ~zeros, first_of_lane_or_sheet(sheet, kept & ~zeros) & ~SIGN);
#pragma unroll
    for (int slot = 0; slot < Sheets::slots; ++slot) values[slot] = quantiser.code(values[slot]);
    narrow(values, kept & ~zeros, codes);
  }

  template <class Whole>
  DEVICE void narrow(const Whole (&whole)[32], u32 sound, Patch& codes) {
    if constexpr (sizeof(Whole) == 8) {
      extension.frame(whole, sound, codes);
    } else {
#pragma unroll
      for (int slot = 0; slot < Sheets::slots; ++slot) codes[slot] = whole[slot];
      if constexpr (Chosen::is_lossless) extension.drop_trailing_zeros(codes);
    }
  }
};
