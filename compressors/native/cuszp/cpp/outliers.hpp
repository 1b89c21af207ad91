// Values that get no code, and are stored exactly at the end of their sheet. Sets of slots are a word a lane.
#pragma once
#include "quantisers.hpp"
#include "words.hpp"

namespace gpress::TARGET::cuszp {

template <class Bits, class Test>
INLINE Lanes slots_where(const Sheet<Bits>& values, Test test) {
  Lanes slots{};
  for (int slot = SLOTS - 1; slot >= 0; --slot)
    for (int lane = 0; lane < LANES; ++lane) slots[lane] = 2 * slots[lane] + test(values[slot][lane]);
  return slots;
}

// Gives those slots what `change` makes of them.
template <class Bits, class Change>
INLINE void change_slots(Sheet<Bits>& __restrict values, const Lanes& slots, Change change) {
  for (int slot = 0; slot < SLOTS; ++slot) {
    for (int lane = 0; lane < LANES; ++lane) {
      const Bits value = values[slot][lane];
      values[slot][lane] = slots[lane] >> slot & 1 ? change(value) : value;
    }
  }
}

// By lane and then slot, as the stream has them.
template <class Visit>
INLINE void for_each_slot(const Lanes& slots, Visit visit) {
  for_each_bit(ballot(slots), [&](int lane) { for_each_bit(slots[lane], [&](int slot) { visit(slot, lane); }); });
}

// The set must not be empty.
template <class Bits>
Bits first_of(const Sheet<Bits>& values, const Lanes& slots) {
  const int lane = __builtin_ctz(ballot(slots));
  return values[__builtin_ctz(slots[lane])][lane];
}

// Far values get codes only where the first slots of the patches show them to be the field itself, and not
// its spikes or its fill value.
template <class Bits>
bool far_values_are_coded(const PerLane<Bits>& samples, const Lanes& inside, const Ranges& ranges) {
  int near = 0, others = 0;
  Bits first_far = 0;
  for (int lane = 0; lane < LANES; ++lane) {
    const Bits magnitude = samples[lane] & ~SIGN<Bits>;
    const u32 high = high_word(magnitude);
    if (!(inside[lane] & 1) || high >= ranges.end) continue;
    if (high >= ranges.far) {
      if (!first_far) first_far = magnitude;
      others += magnitude != first_far;
    } else if (high >= ranges.border) {
      return true;
    } else {
      ++near;
    }
  }
  return others > near + 1;
}

template <class Bits>
Lanes find_outliers(const Sheet<Bits>& values, const Lanes& inside, const Ranges& ranges) {
  const u32 start = ranges.start,
            span = (far_values_are_coded(values[0], inside, ranges) ? ranges.end : ranges.far) - start;
  return inside &
         slots_where(values, [=](Bits value) { return (high_word(value) - start >= span) & (value << 1 != 0); });
}

// Gives every other slot the last sound value before it in its patch; failing that, the patch's first;
// failing that, the sheet's first. There must be one.
template <class Bits>
void bridge(const Sheet<Bits>& values, const Lanes& sound, Sheet<Bits>& __restrict bridged) {
  const Bits of_sheet = first_of(values, sound);
  PerLane<Bits> last;
  for (int lane = 0; lane < LANES; ++lane)
    last[lane] = sound[lane] ? values[__builtin_ctz(sound[lane])][lane] : of_sheet;
  for (int slot = 0; slot < SLOTS; ++slot) {
    for (int lane = 0; lane < LANES; ++lane) {
      const Bits value = values[slot][lane], earlier = last[lane];
      bridged[slot][lane] = last[lane] = sound[lane] >> slot & 1 ? value : earlier;
    }
  }
}

// The first outlier is the sheet's fill, which costs a bit each time. The others are literals.
template <class Bits>
struct Outliers {
  Bits fill;
  Lanes fills, literals;

  Outliers(const Sheet<Bits>& values, const Lanes& failed)
      : fill(first_of(values, failed)),
        fills(failed & slots_where(values, [same = fill](Bits value) { return value == same; })),
        literals(failed ^ fills) {}

  void write(const Sheet<Bits>& values, Writer& out) const {
    for_each_slot(literals, [&](int slot, int lane) { out.put(values[slot][lane]); });
    const u32 with_literals = ballot(literals), with_fills = ballot(fills);
    out.put_lanes(with_literals, literals);
    out.put_lanes(with_fills, fills);
    out.put(fill);
    out.put(with_literals);
    out.put(with_fills);
  }
};

template <class Bits>
void restore_outliers(Reader sheet, Sheet<Bits>& values) {
  constexpr u32 VALUE_WORDS = sizeof(Bits) / 4;
  const u32 with_fills = sheet.take_back(1).get(), with_literals = sheet.take_back(1).get();
  const Bits fill = sheet.take_back(VALUE_WORDS).get<Bits>();
  change_slots(values, sheet.take_back(count_ones(with_fills)).get_lanes(with_fills), [=](Bits) { return fill; });

  const Lanes literals = sheet.take_back(count_ones(with_literals)).get_lanes(with_literals);
  u32 count = 0;
  for_each_bit(with_literals, [&](int lane) { count += count_ones(literals[lane]); });
  Reader exact = sheet.take_back(VALUE_WORDS * count);
  for_each_slot(literals, [&](int slot, int lane) { values[slot][lane] = exact.get<Bits>(); });
}

}  // namespace gpress::TARGET::cuszp
