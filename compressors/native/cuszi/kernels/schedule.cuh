// Works out a schedule from the passes. ../layout.py has the same grids.
#pragma once
#include "grid.cuh"

// An array, and the tiles that the spline's kernel cuts it into.
struct Shape {
  u32 lengths[3], tile_shifts[3];

  DEVICE u32 depth(int axis) const { return bit_length(lengths[axis] - 1); }
  DEVICE u32 passes() const { return depth(Z) + depth(Y) + depth(X); }
};

constexpr u32 SHORT_AXIS = 3;

struct Pass {
  u8 axis : 2, stencil : 3, tightening : 3;
};

// The points that are left when some passes are still to come.
struct Lattice {
  u32 extents[3], strides[3];

  // `halvings` has a byte for each axis.
  DEVICE Lattice(const u32 (&lengths)[3], u32 halvings) {
    u32 stride = 1;
#pragma unroll
    for (int axis = X; axis >= Z; stride *= lengths[axis--]) {
      extents[axis] = halved(lengths[axis], symbol_of(halvings, axis));
      strides[axis] = __funnelshift_lc(0, stride, symbol_of(halvings, axis));
    }
  }

  DEVICE u32 points() const { return extents[Z] * extents[Y] * extents[X]; }

  // A short axis waits until all are short.
  DEVICE bool may_halve(u32 extent) const {
    return extent > (max(extents[Z], max(extents[Y], extents[X])) > SHORT_AXIS ? SHORT_AXIS : 1);
  }
};

// Cuts a grid's points into bricks, and returns their number.
DEVICE u32 choose_bricks(Grid& grid) {
  constexpr u32 shifts[4][3] = {{0, 2, 2}, {0, 0, 4}, {0, 4, 0}, {4, 0, 0}}, weights[4] = {8, 11, 11, 12};
  u64 least = ~0ull;
  u32 total;
#pragma unroll
  for (int box = 0; box < 4; ++box) {
    const u32 down = halved(grid.points[1], shifts[box][1]), across = halved(grid.points[2], shifts[box][2]);
    const u32 count = halved(grid.points[0], shifts[box][0] + 2) * down * across;
    if (u64(count) * weights[box] >= least) continue;
    least = u64(count) * weights[box], total = count, grid.bricks[0] = down, grid.bricks[1] = across;
    for (int each = 0; each < 3; ++each) grid.shifts[each] = shifts[box][each];
  }
  grid.jumps[0] = BRICK_ROWS * grid.bricks[0] * grid.bricks[1] - (1 << grid.shifts[0]);
  grid.jumps[1] = BRICK_ROWS * grid.bricks[1] - (1 << grid.shifts[1] << grid.shifts[2]);
  grid.jumps[2] = BRICK_ROWS - (1 << grid.shifts[2]);
  return total;
}

// For one thread.
DEVICE void schedule_lorenzo(Schedule& schedule, const Shape& shape) {
  Grid grid{};
  const Lattice lattice(shape.lengths, 0);
  put_axis_first(lattice.extents, grid.axis = X, grid.points);
  put_axis_first(lattice.strides, X, grid.strides);
  schedule.bricks = choose_bricks(grid);
  schedule.method = LORENZO, schedule.passes = 1, schedule.first_bricks[0] = 0, schedule.grids[0] = grid;
  schedule.body_start = LORENZO_HEAD_WORDS;
}

DEVICE u32 halvings_from(const Pass* first, const Pass* end) {
  u32 halvings = 0;
  for (; first < end; ++first) halvings += 1u << 8 * first->axis;
  return halvings;
}

// For a whole block, with a thread for each of some sound passes. The anchors are the points before them.
DEVICE void schedule_spline(State& state, const Shape& shape, const Pass* passes, u32 count) {
  __shared__ u32 halvings[MAX_PASSES], bricks[MAX_PASSES], tiles[MAX_PASSES];
  const u32 own = threadIdx.x;
  Grid grid;
  Stage stage;  // for the case that this pass ends one
  if (own < count) {
    const Pass pass = passes[own];
    const Lattice lattice(shape.lengths, halvings[own] = halvings_from(passes + own + 1, passes + count));
    grid.axis = pass.axis, grid.stencil = pass.stencil, grid.tightening = pass.tightening;
    put_axis_first(lattice.extents, pass.axis, grid.points);
    put_axis_first(lattice.strides, pass.axis, grid.strides);
    grid.known = halved(grid.points[0], 1), grid.points[0] /= 2;
    grid.origin = grid.strides[0], grid.strides[0] *= 2;
    bricks[own] = choose_bricks(grid);
    for (int axis = 0; axis < 3; ++axis)
      stage.extents[axis] = lattice.extents[axis], stage.strides[axis] = lattice.strides[axis];
    stage.tiles_down = halved(stage.extents[Y], shape.tile_shifts[Y]);
    stage.tiles_across = halved(stage.extents[X], shape.tile_shifts[X]);
    const u32 layers = halved(stage.extents[Z], shape.tile_shifts[Z]);
    tiles[own] = lattice.points() > TOP_POINTS ? layers * stage.tiles_down * stage.tiles_across : 0;
  }
  __syncthreads();
  if (own >= max(count, MAX_ANCHORS)) return;

  // From the finest pass on, a stage takes passes until an axis repeats.
  u32 line_axis = 0;
  for (int axis = 0; axis < 3; ++axis) line_axis |= (shape.tile_shifts[axis] >= LINE_SHIFT) << axis;
  u32 stages = 0, axes = 7, levels = 1, last = 0, all_tiles = 0, first_brick = 0, own_stage = 0, tiles_from_own = 0;
  bool is_top = false;
#pragma unroll 2
  for (u32 each = count; each-- > 0;) {
    const u32 axis = 1 << passes[each].axis, its_tiles = tiles[each];
    if ((axes | axis) == line_axis && levels < LINE_LEVELS) ++levels;
    else if (!is_top && (axes & axis || levels > 1))
      ++stages, axes = 0, levels = 1, last = each, is_top = !its_tiles, all_tiles += max(its_tiles, 1u);
    if (each == own) grid.later_axes = axes, grid.later_levels = levels - 1;
    axes |= axis;
    if (last == own)
      own_stage = stages, tiles_from_own = all_tiles, stage.axes = axes, stage.levels = levels, stage.first_pass = each;
    if (each < own) first_brick += bricks[each];
  }

  Schedule& schedule = state.schedule;
  const Lattice top(shape.lengths, halvings[last]);
  const Lattice anchors(top.extents, halvings[0] + (1u << 8 * passes[0].axis) - halvings[last]);
  if (own < MAX_ANCHORS) {
    const u32 row = own / anchors.extents[X];
    schedule.anchor_places[own] = row / anchors.extents[Y] * anchors.strides[Z] +
                                  row % anchors.extents[Y] * anchors.strides[Y] +
                                  own % anchors.extents[X] * anchors.strides[X];
  }
  if (own >= count) return;
  put_axis_first(Lattice(top.extents, halvings[own] - halvings[last]).strides, grid.axis, grid.top_strides);
  grid.first_word = first_brick * BRICK_ROWS;
  schedule.grids[own] = grid, schedule.first_bricks[own] = first_brick;
  stage.end_pass = own + 1;
  stage.first_tile = all_tiles - tiles_from_own, stage.end_tile = stage.first_tile + max(tiles[own], 1u);
  if (own_stage) schedule.stages[own_stage - 1] = stage;
  if (own + 1 < count) return;
  schedule.method = SPLINE, schedule.passes = count, schedule.top_stage = stages - 1;
  schedule.bricks = first_brick + bricks[own], schedule.anchors = anchors.points();
  state.drawn_tiles = state.progress = 0;
}
