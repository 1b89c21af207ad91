// A value for each of a sheet's 32 patches, in a few vectors. So the code reads as a kernel's does,
// with a vector's elements in place of a warp's threads.
#pragma once
#include <array>

#include "geometry.hpp"
#include "vectors.hpp"

namespace gpress::TARGET::cuszp {

template <class T>
struct PerLane {
  static constexpr int PARTS = LANES / PER_VECTOR<T>;
  Vector<T> parts[PARTS];

  // The compiler's own copy goes through memory in small pieces, which stall the vector loads after it.
  PerLane() = default;
  INLINE PerLane(const PerLane& other) { *this = other; }
  INLINE PerLane& operator=(const PerLane& other) {  // NOLINT(bugprone-unhandled-self-assignment)
    unrolled<PARTS>([&](auto which) INLINE_LAMBDA { parts[which] = other.parts[which]; });
    return *this;
  }

  INLINE T* data() { return reinterpret_cast<T*>(parts); }
  INLINE const T* data() const { return reinterpret_cast<const T*>(parts); }
  INLINE T& operator[](int lane) { return data()[lane]; }
  INLINE T operator[](int lane) const { return data()[lane]; }
};

using Lanes = PerLane<u32>;
using Words = Vector<u32>;
using Integers = Vector<i32>;

// By slot, then lane.
template <class T>
using Sheet = std::array<PerLane<T>, SLOTS>;

// For work that treats all of a sheet's values alike.
template <class T>
INLINE T* flat(Sheet<T>& sheet) {
  return reinterpret_cast<T*>(&sheet);
}
template <class T>
INLINE const T* flat(const Sheet<T>& sheet) {
  return reinterpret_cast<const T*>(&sheet);
}

INLINE Words part_of(const Lanes& lanes, int which) { return lanes.parts[which]; }
INLINE Words part_of(u32 of_every_lane, int /*which*/) { return Words{} + of_every_lane; }

template <class Operation, class... Operands>
INLINE Lanes by_parts(Operation operation, const Operands&... operands) {
  Lanes result;
  unrolled<Lanes::PARTS>(
      [&](auto which) INLINE_LAMBDA { result.parts[which] = bit_cast<Words>(operation(part_of(operands, which)...)); });
  return result;
}

// Comparisons give masks: all ones or all zeros. The right side may be one number for every lane.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define FOR_LANES(op)                                                      \
  template <class Right>                                                   \
  INLINE Lanes operator op(const Lanes& left, const Right& right) {        \
    return by_parts([](Words a, Words b) { return a op b; }, left, right); \
  }
FOR_LANES(+)
FOR_LANES(-)
FOR_LANES(&)
FOR_LANES(|)
FOR_LANES(^)
FOR_LANES(<<)
FOR_LANES(>>)
FOR_LANES(==)
FOR_LANES(!=)
FOR_LANES(>=)
#undef FOR_LANES
// NOLINTEND(bugprone-macro-parentheses)

INLINE Lanes operator~(const Lanes& lanes) { return lanes ^ ~0U; }
INLINE Lanes in_every_lane(u32 value) {
  return by_parts([](Words words) { return words; }, value);
}
INLINE Lanes select(const Lanes& mask, const Lanes& a, const Lanes& b) { return (a & mask) | (b & ~mask); }

INLINE Lanes is_negative(const Lanes& lanes) {
  return by_parts([](Words words) { return bit_cast<Integers>(words) >> 31; }, lanes);
}

INLINE Lanes negated_where(const Lanes& mask, const Lanes& lanes) { return (lanes ^ mask) - mask; }

// These two need no alignment.
INLINE Lanes load_lanes(const u32* from) {
  Lanes lanes;
  unrolled<Lanes::PARTS>([&](std::size_t which)
                             INLINE_LAMBDA { lanes.parts[which] = load_vector(from + which * PER_VECTOR<u32>); });
  return lanes;
}

INLINE void store_lanes(u32* to, const Lanes& lanes) {
#pragma GCC unroll 8
  for (const Words& part : lanes.parts) store(std::exchange(to, to + PER_VECTOR<u32>), part);
}

template <u32... Lane>
constexpr std::array<u32, LANES> counting(std::integer_sequence<u32, Lane...> /*lanes*/) {
  return {Lane...};
}

INLINE Lanes lane_numbers() {
  static constexpr auto NUMBERS = counting(std::make_integer_sequence<u32, LANES>{});
  return load_lanes(NUMBERS.data());
}

template <class Combine>
INLINE u32 reduce(const Lanes& lanes, Combine combine) {
  Words words = lanes.parts[0];
#pragma GCC unroll 8
  for (int which = 1; which < Lanes::PARTS; ++which) words = combine(words, lanes.parts[which]);
  return reduce_vector(words, combine);
}

INLINE u32 sum_of(const Lanes& lanes) {
  return reduce(lanes, [](Words a, Words b) { return a + b; });
}

INLINE u32 union_of(const Lanes& lanes) {
  return reduce(lanes, [](Words a, Words b) { return a | b; });
}

INLINE u32 largest_of(const Lanes& lanes) { return reduce(lanes, larger<Words>); }

// A bit for each lane that is not zero, and back to a mask.
INLINE u32 ballot(const Lanes& lanes) { return union_of((lanes != 0) & (in_every_lane(1) << lane_numbers())); }
INLINE Lanes from_ballot(u32 bits) { return ((in_every_lane(1) << lane_numbers()) & bits) != 0; }

template <class Visit>
INLINE void for_each_bit(u32 bits, Visit visit) {
  for (; bits; bits &= bits - 1) visit(__builtin_ctz(bits));
}

// Each lane's sum over the lanes before it. Returns the sum over all.
INLINE u32 exclusive_scan(const Lanes& counts, Lanes& starts) {
  u32 total = 0;
#pragma GCC unroll 32
  for (int lane = 0; lane < LANES; ++lane) {
    starts[lane] = total;
    total += counts[lane];
  }
  return total;
}

// --- Between rows of lanes and memory, where each lane's values lie together. A lane takes runs of four
// values: the first at its own start, and the others `stride` apart.

constexpr int RUN = 4;

template <class T>
INLINE void gather(const T* base, const Lanes& starts, u64 stride, int runs, PerLane<T>* rows) {
  constexpr int SIDE = PER_BLOCK<T>;
  for (int part = 0; part < PerLane<T>::PARTS; ++part) {
    const u32* start = starts.data() + part * PER_VECTOR<T>;
    for (int run = 0; run < runs; ++run) {
#pragma GCC unroll 2
      for (int first = 0; first < RUN; first += SIDE) {
        const T* from = base + run * stride + first;
        std::array<Vector<T>, SIDE> squares;
#pragma GCC unroll 4
        for (int row = 0; row < SIDE; ++row)
          squares[row] = load_blocks<T>([&](int block) { return from + start[block * SIDE + row]; });
        transpose_blocks(squares);
#pragma GCC unroll 4
        for (int row = 0; row < SIDE; ++row) rows[RUN * run + first + row].parts[part] = squares[row];
      }
    }
  }
}

// Where the runs of lanes overlap, the later lane's values stay. The last lane may write beyond its own.
template <class T>
INLINE void scatter(const PerLane<T>* rows, int runs, T* base, const Lanes& starts, u64 stride) {
  constexpr int SIDE = PER_BLOCK<T>;
  for (int part = 0; part < PerLane<T>::PARTS; ++part) {
    std::array<u32, PER_VECTOR<T>> start;
    std::copy_n(starts.data() + part * PER_VECTOR<T>, start.size(), start.begin());
    for (int run = runs - 1; run >= 0; --run) {
#pragma GCC unroll 2
      for (int first = RUN - SIDE; first >= 0; first -= SIDE) {
        std::array<Vector<T>, SIDE> squares;
#pragma GCC unroll 4
        for (int row = 0; row < SIDE; ++row) squares[row] = rows[RUN * run + first + row].parts[part];
        transpose_blocks(squares);
#pragma GCC unroll 16
        for (int lane = 0; lane < PER_VECTOR<T>; ++lane)
          store_block(base + run * stride + first + start[lane], squares[lane % SIDE], lane / SIDE);
      }
    }
  }
}

}  // namespace gpress::TARGET::cuszp
