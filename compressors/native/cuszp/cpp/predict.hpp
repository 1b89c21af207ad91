// The Lorenzo predictor over a chosen set of axes: differences along them, and the inverse.
#pragma once
#include "lanes.hpp"

namespace gpress::TARGET::cuszp {

// ALONG_X alone still differences the first column downwards, and ALONG_Y the first row across.
enum Axes : u8 { ALONG_X = 1, ALONG_Y = 2, IN_PLANE = 3, ALONG_Z = 4 };

// A patch's rows or its columns. Each goes on in other lanes.
struct Lines {
  int count, apart;    // in slots
  int length, stride;  // in slots
  u32 lane_bits;       // the bits of a lane's number that say how far along it lies

  static Lines rows(const Geometry& geometry) {
    return {geometry.patch_height, geometry.patch_width, geometry.patch_width, 1, geometry.lanes_across - 1U};
  }
  static Lines columns(const Geometry& geometry) {
    return {geometry.patch_width, 1, geometry.patch_height, geometry.patch_width, 32U - geometry.lanes_across};
  }

  u32 lane_stride() const { return lane_bits & -lane_bits; }
  Lines only_first() const { return {1, apart, length, stride, lane_bits}; }
  // The lanes on the sheet's first row, for rows, or on its first column.
  Lanes on_border() const { return (lane_numbers() & ~lane_bits) == 0; }

  // What the lane so far back along the line has, or zero. Another row must lie before `row` in memory.
  INLINE Lanes from_earlier(const Lanes& row, u32 distance) const {
    return load_lanes(row.data() - distance) & ((lane_numbers() & lane_bits) >= distance);
  }
};

// `wanted` is a mask, as one number or by lane.
template <class Mask>
void difference(Sheet<u32>& sheet, const Lines lines, const Mask& wanted) {
  for (int line = 0, first = 0; line < lines.count; ++line, first += lines.apart) {
    const int last = first + (lines.length - 1) * lines.stride;
    Lanes before = lines.lane_bits ? lines.from_earlier(sheet[last], lines.lane_stride()) : Lanes{};
    for (int slot = first; slot <= last; slot += lines.stride) {
      const Lanes here = sheet[slot];
      sheet[slot] = here - (before & wanted);
      before = here;
    }
  }
}

template <class Mask>
void accumulate(Sheet<u32>& sheet, const Lines lines, const Mask& wanted) {
  std::array<Lanes, 1 + SLOTS> room;
  room[0] = Lanes{};
  Lanes* totals = &room[1];
  for (int line = 0; line < lines.count; ++line) {
    Lanes total{};
    for (int i = 0; i < lines.length; ++i) total = total + sheet[line * lines.apart + i * lines.stride];
    totals[line] = total;
  }
  // All the lines take each step of the scan together, so that none waits for its own last store.
  for (u32 distance = lines.lane_stride(); distance & lines.lane_bits; distance *= 2)
    for (int line = lines.count - 1; line >= 0; --line)
      totals[line] = totals[line] + lines.from_earlier(totals[line], distance);

  for (int line = 0; line < lines.count; ++line) {
    Lanes after = totals[line];
    for (int i = lines.length - 1; i >= 0; --i) {
      Lanes& here = sheet[line * lines.apart + i * lines.stride];
      const Lanes residual = here;
      here = (after & wanted) | (residual & ~wanted);
      after = after - residual;
    }
  }
}

struct Everywhere {};
INLINE Lanes operator&(const Lanes& lanes, Everywhere /*mask*/) { return lanes; }
INLINE u32 operator~(Everywhere /*mask*/) { return 0; }

inline void difference_in_plane(Sheet<u32>& sheet, const Geometry& geometry, u32 axes) {
  const Lines rows = Lines::rows(geometry), columns = Lines::columns(geometry);
  if (axes & ALONG_X) difference(sheet, rows, Everywhere{});
  if (axes & ALONG_Y) difference(sheet, columns, Everywhere{});
  if ((axes & IN_PLANE) == ALONG_X) difference(sheet, columns.only_first(), columns.on_border());
  if ((axes & IN_PLANE) == ALONG_Y) difference(sheet, rows.only_first(), rows.on_border());
}

inline void accumulate_in_plane(Sheet<u32>& sheet, const Geometry& geometry, u32 axes) {
  const Lines rows = Lines::rows(geometry), columns = Lines::columns(geometry);
  if ((axes & IN_PLANE) == ALONG_Y) accumulate(sheet, rows.only_first(), rows.on_border());
  if ((axes & IN_PLANE) == ALONG_X) accumulate(sheet, columns.only_first(), columns.on_border());
  if (axes & ALONG_Y) accumulate(sheet, columns, Everywhere{});
  if (axes & ALONG_X) accumulate(sheet, rows, Everywhere{});
}

INLINE Lanes has_slot(const Lanes& slots, int slot) { return is_negative(slots << (31 - slot)); }

// Residuals outside the array are never decoded, so they take the cheapest value.
inline void clear_outside(Sheet<u32>& residuals, const Lanes& inside) {
  if (!union_of(~inside)) return;
  for (int slot = 0; slot < SLOTS; ++slot) residuals[slot] = residuals[slot] & has_slot(inside, slot);
}

// --- Picks a sheet's predictor from the residuals at four slots of every patch.

// The sum of large residuals would overflow, and follow the worst patch. Their logarithms do not.
template <bool Large>
struct Cost {
  Lanes by_patch{};

  INLINE void add(const Lanes& value, const Lanes& prediction, const Lanes& counts) {
    const auto distance = [](Words a, Words b) {
      const auto x = bit_cast<Integers>(Large ? a - b : a), y = bit_cast<Integers>(Large ? Words{} : b);
      return bit_cast<Words>(larger(x, y)) - bit_cast<Words>(smaller(x, y));
    };
    by_patch = by_patch + (by_parts(distance, value, prediction) & counts);
  }

  INLINE u32 total() const {
    const auto as_real = [](Words sum) { return __builtin_convertvector(sum, Vector<float>) + 4; };
    return sum_of(Large ? by_parts(as_real, by_patch) >> 16 : by_patch);
  }
};

// The least key of the four sets of axes in the plane, whose low bits settle ties. `at` gives a slot's codes.
template <bool Large, class At>
INLINE u32 best_key(const Geometry& geometry, const Lanes& inside, u32 along_z, u32 base, At at) {
  constexpr int SAMPLES = 4;
  const int width = geometry.patch_width, left = width > 1;
  std::array<Cost<Large>, 4> costs;
#pragma GCC unroll 4
  for (int sample = 0; sample < SAMPLES; ++sample) {
    const int row = 1 + sample * (geometry.patch_height - 2) / (SAMPLES - 1);
    const int slot = row * width + (left ? 1 + sample % (width - 1) : 0);
    const Lanes value = at(slot), beside = at(slot - left), above = at(slot - width), counts = has_slot(inside, slot);
    costs[0].add(value, in_every_lane(base), counts);
    costs[ALONG_X].add(value, beside, counts);
    costs[ALONG_Y].add(value, above, counts);
    costs[IN_PLANE].add(value - beside, above - at(slot - width - left), counts);
  }
  u32 best = ~0U;
#pragma GCC unroll 4
  for (u32 axes = 0; axes <= IN_PLANE; ++axes)
    if (left || !(axes & ALONG_X)) best = std::min(best, 8 * costs[axes].total() + (along_z + axes + 7) % 8);
  return best;
}

// `behind` is null unless the sheet follows another.
template <bool Large>
u32 choose_axes(const Sheet<u32>& codes, const Sheet<u32>* behind, const Geometry& geometry, const Lanes& inside) {
  u32 key = best_key<Large>(geometry, inside, 0, codes[0][0], [&](int slot) { return codes[slot]; });
  const auto from_behind = [&](int slot) { return codes[slot] - (*behind)[slot]; };
  if (behind) key = std::min(key, best_key<Large>(geometry, inside, ALONG_Z, 0, from_behind));
  return (key + 1) % 8;
}

}  // namespace gpress::TARGET::cuszp
