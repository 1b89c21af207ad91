// The part of a stage that one block holds in shared memory: a box of TILE_Z by TILE_Y by TILE_X points.
#pragma once
#include "grid.cuh"

constexpr u32 THREADS = 256, STRETCH = 8;

DEVICE constexpr int side(int axis) { return axis == Z ? TILE_Z : axis == Y ? TILE_Y : TILE_X; }

DEVICE constexpr int side_shift(int axis) {
  int shift = 0;
  while (1 << shift < side(axis)) ++shift;
  return shift;
}

// A shorter side spans the whole array. The halo is the known points at -2, side and side + 2.
DEVICE constexpr bool has_halo(int axis) { return side(axis) >= 2 * STRETCH; }

// Along a long side, neighbouring lanes take neighbouring stretches. A gap after each keeps them in different
// banks, as an odd pitch does across lines.
DEVICE constexpr bool has_gaps(int axis) { return side(axis) >= 256; }

DEVICE constexpr bool is_line(int axis) { return side_shift(axis) >= LINE_SHIFT; }

// Known points on either side of a stage of several levels. All its passes but the last have a stretch there.
constexpr int LINE_HALO = STRETCH + 1;

// Slots on either side of a side that has gaps.
DEVICE constexpr int margin(int axis) { return is_line(axis) ? (LINE_HALO + 1) << LINE_LEVELS : 3; }

DEVICE constexpr int slots(int axis) {
  return (side(axis) + (has_gaps(axis) ? side(axis) / 16 + 2 * margin(axis) : has_halo(axis) ? 3 : 0)) | (axis == X);
}
DEVICE constexpr int pitch(int axis) { return axis == X ? 1 : axis == Y ? slots(X) : slots(X) * slots(Y); }
constexpr u32 TILE_SLOTS = slots(Z) * pitch(Z);

// What a position along one axis adds to a point's place in shared memory.
DEVICE int place(int axis, int position) {
  if (has_gaps(axis)) return (position + (position >> 4) + margin(axis)) * pitch(axis);
  return (has_halo(axis) ? min(max(position + 1, 0), side(axis) + 2) : position) * pitch(axis);
}

DEVICE Real* tile_points() { return &shared_memory<Real>(); }

// The points that a block holds along one axis, counted from the tile's corner: all of the tile's, or if the
// axis is still to be doubled, every other one and the halo.
template <int Axis>
struct Span {
  static constexpr u32 ALL = side(Axis), KNOWN = has_halo(Axis) ? ALL / 2 + 3 : (ALL + 1) / 2;

  u32 halvings;

  DEVICE explicit Span(u32 pending_axes, u32 levels = 1)
      : halvings(ALL > 1 ? (pending_axes >> Axis & 1) * (is_line(Axis) ? levels : 1) : 0) {}

  DEVICE u32 count() const { return halvings > 1 ? (ALL >> halvings) + 2 * LINE_HALO + 1 : halvings ? KNOWN : ALL; }
  DEVICE int first() const { return halvings > 1 ? -LINE_HALO : has_halo(Axis) ? -halvings : 0; }
  DEVICE bool is_own(int point) const { return !has_halo(Axis) || u32(point) < ALL >> halvings; }
  DEVICE int place(int point) const { return ::place(Axis, point << halvings); }

  // In the whole stage. Before its start, this wraps round.
  DEVICE u32 index(const u32* corner, int point) const { return (corner[Axis] >> halvings) + point; }

  // Takes a point off a small number, as one takes off its last digit. For at most one halving.
  DEVICE int take(u32& number) const {
    const u32 rest = number * (halvings ? (1 << 19) / KNOWN + 1 : (1 << 19) / ALL) >> 19;
    const int point = first() + number - rest * count();
    number = rest;
    return point;
  }
};

// To move points, a thread walks along the first long axis, beside the threads that it is interleaved with.
// Its addresses then differ by constants, and a warp's are next to each other.
constexpr int WALK = has_halo(Z) ? Z : has_halo(Y) ? Y : X, WALK_POINTS = 16, INTERLEAVED = side(WALK) / WALK_POINTS;

struct Tile {
  const Stage stage;
  const Vector<u32, 4> corner;

  // Of the points that the stage predicts, without the halo.
  DEVICE void load_originals(const Real* array) const {
    const bool alternates = INTERLEAVED == 1 && stage.axes >> WALK & 1;
    for_each_walk(stage.strides, [&](Real* held, u32 index, u32 stride, u32 count, u32 odd_axes) {
      const bool has_even = odd_axes & stage.axes, has_odd = has_even || alternates;
      const auto copy = [&](u32 each) {
        start_copy<1>(held + each * WALK_PITCH, array + (index + each * stride), true);
      };
      if (count < WALK_POINTS) {
#pragma unroll 1
        for (u32 each = 0; each < count; ++each)
          if (each % 2 ? has_odd : has_even) copy(each);
        return;
      }
#pragma unroll
      for (u32 first = 0; first < 2; ++first) {
        if (!(first ? has_odd : has_even)) continue;
#pragma unroll
        for (u32 each = first; each < WALK_POINTS; each += 2) copy(each);
      }
    });
  }

  // From the points of the stage before, with the halo.
  DEVICE void load_known(const Real* points) const {
    stage.axes >> WALK & 1 ? load_known<true>(points) : load_known<false>(points);
  }

  DEVICE void store(Real* points) const {
    const u32 strides[] = {stage.extents[Y] * stage.extents[X], stage.extents[X], 1};
    for_each_walk(strides, [&](const Real* held, u32 index, u32 stride, u32 count, u32) {
      if (count < WALK_POINTS) {
#pragma unroll 1
        for (u32 each = 0; each < count; ++each) points[index + each * stride] = held[each * WALK_PITCH];
        return;
      }
      Real values[WALK_POINTS];
#pragma unroll
      for (int each = 0; each < WALK_POINTS; ++each) values[each] = held[each * WALK_PITCH];
#pragma unroll
      for (int each = 0; each < WALK_POINTS; ++each) points[index + each * stride] = values[each];
    });
  }

  // Only where the points lie close enough together.
  DEVICE void prefetch_originals(const Real* array) const {
    if (stage.strides[X] <= 2) prefetch<false>(array, stage.extents, stage.strides, stage.strides[X] - 1, THREADS);
  }

  // By the first 64 threads.
  DEVICE void prefetch_known(const Real* points) const {
    u32 extents[3], strides[3];
    known_points(extents, strides);
    prefetch<true>(points, extents, strides, 0, 64);
  }

  // The pass has at most 64 bricks of the usual shapes in a tile.
  DEVICE void prefetch_symbols(const Grid& grid, const Workspace& work, u32 brick) const {
    const u32 halved_axes = grid.later_axes | 1 << grid.axis;
    u32 firsts[3], shifts[3], first[3], shift[3], at[3];
#pragma unroll
    for (int axis = 0; axis < 3; ++axis) {
      const u32 halvings = (halved_axes >> axis & 1) + (is_line(axis) ? grid.later_levels : 0);
      firsts[axis] = corner.at[axis] >> halvings, shifts[axis] = side_shift(axis) - halvings;
    }
    put_axis_first(firsts, grid.axis, first), put_axis_first(shifts, grid.axis, shift);
    bool is_inside = true;
#pragma unroll
    for (int each = 2; each >= 0; --each) {
      const u32 brick_shift = grid.shifts[each] + 2 * (each == 0), bits = max(int(shift[each] - brick_shift), 0);
      at[each] = first[each] + ((brick & low_bits(bits)) << brick_shift), brick >>= bits;
      is_inside &= at[each] < grid.points[each];
    }
    if (!is_inside || brick > 0) return;
    const u32* const first_row = &work.symbols_at(grid.word(at[0] / 4, at[1], at[2]) & -BRICK_ROWS);
#pragma unroll
    for (u32 row = 0; row < BRICK_ROWS; row += 4) prefetch_to_l2(first_row + 32 * row);
  }

 private:
  DEVICE u32 levels(int axis) const { return is_line(axis) ? stage.levels : 1; }
  DEVICE u32 halvings(int axis) const { return (stage.axes >> axis & 1) * levels(axis); }

  DEVICE void known_points(u32 (&extents)[3], u32 (&strides)[3]) const {
    for (int axis = 0; axis < 3; ++axis) extents[axis] = halved(stage.extents[axis], halvings(axis));
    strides[Z] = extents[Y] * extents[X], strides[Y] = extents[X], strides[X] = 1;
  }

  // Each line of 128 bytes in the tile's box, or in that of its known points. The points of a row lie 2 to the
  // power of `spread` values apart.
  template <bool Known>
  DEVICE void prefetch(const Real* points, const u32 (&extents)[3], const u32 (&strides)[3], u32 spread,
                       u32 threads) const {
    const u32 line_shift = (sizeof(Real) == 4 ? 5 : 4) - spread;
    const u32 skips[] = {0, has_halo(X) ? 0 : line_shift - side_shift(X), line_shift};  // short rows share a line
    u32 bits[3];
    for (int axis = 0; axis < 3; ++axis)
      bits[axis] = max(int(side_shift(axis) - Known * halvings(axis) - skips[axis]), 0);
#pragma unroll 1
    for (u32 line = threadIdx.x; line < 1 << (bits[Z] + bits[Y] + bits[X]); line += threads) {
      u32 rest = line, index = 0;
      bool is_inside = true;
#pragma unroll
      for (int axis = X; axis >= Z; --axis) {
        const u32 offset = (rest & low_bits(bits[axis])) << skips[axis];
        const u32 at = (corner.at[axis] >> Known * halvings(axis)) + offset;
        rest >>= bits[axis], index += at * strides[axis], is_inside &= at < extents[axis];
      }
      if (is_inside) prefetch_to_l2(points + index);
    }
  }

  static constexpr int WALK_PITCH = (INTERLEAVED + (has_gaps(WALK) ? INTERLEAVED / 16 : 0)) * pitch(WALK);

  // `count` points of a walk lie within the stage, or all if it is larger.
  template <class Visit>
  DEVICE void for_each_walk(const u32 (&strides)[3], Visit visit) const {
#pragma unroll 1
    for (u32 walk = threadIdx.x; walk < side(Z) * side(Y) * side(X) / WALK_POINTS; walk += THREADS) {
      u32 number = walk, held = 0, index = 0, odd_axes = 0, count;
      bool is_inside = true;
#pragma unroll
      for (int axis = X; axis >= Z; --axis) {
        const u32 positions = axis == WALK ? INTERLEAVED : side(axis), position = number % positions;
        const u32 at = corner.at[axis] + position, extent = stage.extents[axis];
        number /= positions, held += place(axis, position), index += at * strides[axis];
        odd_axes |= u32((position & low_bits(levels(axis))) != 0) << axis;
        if (axis == WALK) count = divide_up(extent - at, INTERLEAVED);
        is_inside &= at < extent;
      }
      if (is_inside) visit(tile_points() + held, index, INTERLEAVED * strides[WALK], count, odd_axes);
    }
  }

  // Where a thread's walk crosses the other axes, and where along its own it starts.
  struct Crossing {
    u32 held = 0, index = 0, start;
    bool is_inside = true;
  };

  template <int Axis>
  DEVICE void cross(u32& number, u32 extent, u32 stride, Crossing& crossing) const {
    if (Axis == WALK) return void((crossing.start = number % INTERLEAVED, number /= INTERLEAVED));
    const Span<Axis> span(stage.axes);
    const int point = span.take(number);
    crossing.held += span.place(point), crossing.index += span.index(corner.at, point) * stride;
    crossing.is_inside &= span.index(corner.at, point) < extent;
  }

  template <int Axis>
  DEVICE u32 crossings() const { return Axis == WALK ? INTERLEAVED : Span<Axis>(stage.axes).count(); }

  template <bool IsPending>
  DEVICE void load_known(const Real* points) const {
    const Span<WALK> walk(IsPending << WALK, stage.levels);
    u32 extents[3], strides[3];
    known_points(extents, strides);
    const u32 walks = crossings<Z>() * crossings<Y>() * crossings<X>();
#pragma unroll 1
    for (u32 own = threadIdx.x; own < walks; own += THREADS) {
      u32 number = own;
      Crossing crossing;
      cross<X>(number, extents[X], strides[X], crossing);
      cross<Y>(number, extents[Y], strides[Y], crossing);
      cross<Z>(number, extents[Z], strides[Z], crossing);
      const int first = walk.first() + crossing.start;
      const u32 at = walk.index(corner.at, first), stride = INTERLEAVED * strides[WALK];
      if (!crossing.is_inside || at - walk.first() >= extents[WALK] - walk.first()) continue;
      const u32 count = divide_up(min(extents[WALK] - at, walk.count() - crossing.start), INTERLEAVED);
      const u32 index = crossing.index + at * strides[WALK];
      const auto copy = [&](u32 each) {
        const Real* const source = points + (index + each * stride);
        start_copy<1>(tile_points() + crossing.held + walk.place(first + each * INTERLEAVED), source, true);
      };
      if (at < extents[WALK]) copy(0);
      constexpr u32 usual = (IsPending ? Span<WALK>::KNOWN : Span<WALK>::ALL) / INTERLEAVED;
      if (count >= usual) {
#pragma unroll
        for (u32 each = 1; each < usual; ++each) copy(each);
      }
#pragma unroll 1
      for (u32 each = count >= usual ? usual : 1; each < count; ++each) copy(each);
    }
  }
};
