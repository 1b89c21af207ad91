// The passes and bricks of an array, as ../layout.py states them. Every triple here is in the array's order.
#pragma once
#include <algorithm>
#include <array>
#include <vector>

#include "codec.hpp"

namespace gpress::TARGET::cuszi {

using Triple = std::array<i64, 3>;

constexpr int Z = 0, Y = 1, X = 2;
constexpr i64 ROW_SLOTS = 4, BRICK_SLOTS = 64, GROUP_BRICKS = 32, BUNDLE_GROUPS = 16;
constexpr i64 BUNDLE_BRICKS = BUNDLE_GROUPS * GROUP_BRICKS;
constexpr int STENCILS = 5, TIGHTENINGS = 5;
constexpr i64 SHORT_AXIS = 3;
constexpr u64 ALL_SLOTS = ~u64{0};

// A value that would need this many steps is stored exactly.
template <class Real>
constexpr Real MAX_CODE = sizeof(Real) == 4 ? (1 << 22) - 2 : (1 << 30) - 2;

constexpr const char* DAMAGED = "its codes do not fit their index, its length or the array";
INLINE void require(bool is_sound) { check_stream(is_sound, DAMAGED); }

// 0, -1, 1, -2, ... become 0, 1, 2, 3, ... For a u32, or a vector of them.
template <class Words>
INLINE Words zigzag(Words number) {
  return number << 1 ^ -(number >> 31);
}

template <class Words>
INLINE Words unzigzag(Words code) {
  return code >> 1 ^ -(code & 1);
}

inline i64 product(const Triple& lengths) { return lengths[Z] * lengths[Y] * lengths[X]; }
inline i64 dot(const Triple& a, const Triple& b) { return a[Z] * b[Z] + a[Y] * b[Y] + a[X] * b[X]; }
inline Triple strides_of(const Triple& shape) { return {shape[Y] * shape[X], shape[X], 1}; }

// Leading axes are folded into the depth, and missing ones have length 1.
inline Triple fold(const Job& job, bool folds_short_first_axis) {
  Triple shape{1, 1, 1};
  for (u32 axis = 0; axis < job.rank; ++axis) {
    const auto length = static_cast<i64>(job.shape[axis]);
    if (length == 1) continue;
    if (folds_short_first_axis && product(shape) <= SHORT_AXIS) shape[X] *= length;
    else shape = {shape[Z] * shape[Y], shape[X], length};
  }
  return shape;
}

inline bool is_line(const Triple& shape) { return shape[Z] * shape[Y] == 1; }

// How often each axis can be halved: the number of passes along it.
inline Triple depths(const Triple& shape) {
  return {bit_length(shape[Z] - 1), bit_length(shape[Y] - 1), bit_length(shape[X] - 1)};
}

inline i64 count_passes(const Triple& shape) { return dot(depths(shape), {1, 1, 1}); }
inline i64 halved(i64 length, i64 times) { return ((length - 1) >> times) + 1; }

inline Triple extents(const Triple& shape, const Triple& halvings) {
  return {halved(shape[Z], halvings[Z]), halved(shape[Y], halvings[Y]), halved(shape[X], halvings[X])};
}

// A short axis waits until all are short.
inline bool may_halve(const Triple& lengths, int axis) {
  const i64 longest = *std::max_element(lengths.begin(), lengths.end());
  return lengths[axis] > SHORT_AXIS || (lengths[axis] > 1 && longest <= SHORT_AXIS);
}

// Doubles the known points along one axis.
struct Pass {
  int axis, stencil, tightening;
  Triple halvings{};  // how many later passes there are along each axis

  static Pass from_byte(u8 byte) { return {byte & 3, byte >> 2 & 7, byte >> 5}; }
  u8 as_byte() const { return axis | stencil << 2 | tightening << 5; }

  Triple halvings_before() const {
    Triple before = halvings;
    ++before[axis];
    return before;
  }
};

// From coarse to fine.
using Passes = std::vector<Pass>;

inline void count_halvings(Passes& passes) {
  for (u64 later = passes.size(); later-- > 1;) passes[later - 1].halvings = passes[later].halvings_before();
}

// No axis is halved once it has one point left, so each has the right number of passes if the total is right.
inline Passes read_passes(const Triple& shape, const u8* bytes) {
  Passes passes(count_passes(shape));
  std::transform(bytes, bytes + passes.size(), passes.begin(), Pass::from_byte);
  for (const Pass& pass : passes) require(pass.axis <= X && pass.stencil < STENCILS && pass.tightening < TIGHTENINGS);
  count_halvings(passes);
  for (const Pass& pass : passes) require(may_halve(extents(shape, pass.halvings), pass.axis));
  return passes;
}

// The points that one pass codes, cut into bricks. Point p is value `origin + dot(p, strides)` of the array.
struct Grid {
  int axis;  // along which points form rows
  Triple points, strides;
  i64 origin, first_brick;
  Triple sides{}, slot_strides{};    // of a brick
  Triple bricks{}, brick_strides{};  // of the grid
  std::array<u64, 3> in_last{};      // the slots that have a point, in the last brick along each axis

  static Grid of_array(const Triple& shape) { return Grid{X, shape, strides_of(shape), 0, 0}.cut(); }

  static Grid of_pass(const Triple& shape, const Pass& pass, i64 first_brick) {
    Grid grid{pass.axis, extents(shape, pass.halvings), strides_of(shape), 0, first_brick};
    for (int each : {Z, Y, X}) grid.strides[each] <<= pass.halvings[each];
    grid.points[pass.axis] /= 2;
    grid.origin = grid.strides[pass.axis];
    grid.strides[pass.axis] *= 2;
    return grid.cut();
  }

  // The axes along which bricks are numbered, the slowest first.
  std::array<int, 3> order() const { return {axis, axis == Z ? Y : Z, axis == X ? Y : X}; }
  i64 end_brick() const { return first_brick + product(bricks); }

  // The slots of a brick that lie within its first `count` points along one axis.
  u64 slots_within(int along, i64 count) const {
    const i64 stride = slot_strides[along];
    if (count >= sides[along]) return ALL_SLOTS;
    u64 slots = low_bits(static_cast<int>(count * stride));
    for (i64 period = sides[along] * stride; period < BRICK_SLOTS; period *= 2) slots |= slots << period;
    return slots;
  }

  // From a brick's corner to one of its slots, along one axis.
  i64 offset_of(int slot, int along) const { return slot >> __builtin_ctzll(slot_strides[along]) & (sides[along] - 1); }

 private:
  // Takes the shape of brick that needs fewest, or a compact one that needs little more.
  Grid cut() {
    constexpr std::pair<Triple, i64> BOXES[] = {{{4, 4, 4}, 8}, {{4, 1, 16}, 11}, {{4, 16, 1}, 11}, {{64, 1, 1}, 12}};
    const auto [along, slow, fast] = order();
    i64 least = INT64_MAX;
    for (const auto& [box, weight] : BOXES) {
      const Triple counts{divide_up(points[along], box[0]), divide_up(points[slow], box[1]),
                          divide_up(points[fast], box[2])};
      if (weight * product(counts) >= least) continue;
      least = weight * product(counts);
      sides[along] = box[0], sides[slow] = box[1], sides[fast] = box[2];
      bricks[along] = counts[0], bricks[slow] = counts[1], bricks[fast] = counts[2];
    }
    slot_strides[along] = 1, slot_strides[slow] = ROW_SLOTS * sides[fast], slot_strides[fast] = ROW_SLOTS;
    brick_strides[along] = bricks[slow] * bricks[fast], brick_strides[slow] = bricks[fast], brick_strides[fast] = 1;
    for (int each : {Z, Y, X}) in_last[each] = slots_within(each, points[each] - (bricks[each] - 1) * sides[each]);
    return *this;
  }
};

// Bricks are numbered through all of them.
using Grids = std::vector<Grid>;

inline i64 count_bricks(const Grids& grids) { return grids.empty() ? 0 : grids.back().end_brick(); }
inline i64 count_bundles(const Grids& grids) { return divide_up(count_bricks(grids), BUNDLE_BRICKS); }

inline Grids grids_of(const Triple& shape, const Passes& passes) {
  Grids grids;
  grids.reserve(passes.size());
  for (const Pass& pass : passes) grids.push_back(Grid::of_pass(shape, pass, count_bricks(grids)));
  return grids;
}

// The grid that has a brick, and the brick's place among that grid's.
inline std::pair<const Grid*, Triple> find_brick(const Grids& grids, i64 brick) {
  const Grid* grid = &grids.back();
  while (grid->first_brick > brick) --grid;
  Triple place{};
  u32 rest = brick - grid->first_brick;  // older processors divide 32 bits much faster
  for (int each : grid->order()) {
    place[each] = rest / static_cast<u32>(grid->brick_strides[each]);
    rest %= static_cast<u32>(grid->brick_strides[each]);
  }
  return {grid, place};
}

}  // namespace gpress::TARGET::cuszi
