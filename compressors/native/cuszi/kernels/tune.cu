// Chooses a level's stencils and order of axes, from how well the decoded coarse points predict a sample.
#include "interpolate.cuh"
#include "level.cuh"

constexpr u32 ORDERS = RANK == 3 ? 6 : RANK;
constexpr u32 NO_POINTS = ~0u;

// As a payload holds it.
struct Choice {
  u8 order, stencils[3];
};

DEVICE void adopt(const Workspace& work, u32 pass, const Choice& choice) {
  work.grids[pass] = work.candidates[pass * ORDERS + choice.order];
  work.grids[pass].stencil = choice.stencils[work.grids[pass].axis];
}

DEVICE void gather_anchors(const Real* array, const Level& level, Real* anchors) {
  const u32 across = level.coarse_extent(X), down = level.coarse_extent(Y), each = threadIdx.x;
  const Point point{each / (across * down) * 2, each / across % down * 2, each % across * 2};
  if (level.contains(point)) anchors[each] = array[level.index(point)];
}

// Multiples of these fractions of 2^32 fill a cube evenly.
DEVICE u32 sample_position(int axis, u32 extent) {
  return __umulhi((threadIdx.x + 1) * (axis == Z ? 0xd1b54a33 : axis == Y ? 0xabc98389 : 0x8cb92ba7), extent);
}

struct Sample {
  Real original;
  Neighbours around;
};

DEVICE Sample draw_sample(const Real* array, const Real* coarse, const Level& level, int axis) {
  Point cell, point;
#pragma unroll
  for (int each = 0; each < 3; ++each) {
    const u32 new_points = each == axis ? level.extents.at[each] / 2 : level.coarse_extent(each);
    cell.at[each] = sample_position(each, new_points);
    point.at[each] = 2 * cell.at[each] + (each == axis);
  }
  const u32 own = cell.at[axis], known = level.coarse_extent(axis);
  Real line[4];
#pragma unroll
  for (int each = 0; each < 4; ++each) {
    cell.at[axis] = own + each - 1;
    line[each] = cell.at[axis] < known ? coarse[level.coarse_offset(cell)] : 0;
  }
  extend(line, own, known);
  return {level.contains(point) ? array[level.index(point)] : 0, neighbours_from(line)};
}

// A float's bits are nearly its logarithm, and integers sum alike in any order.
DEVICE u32 cost_of(const Sample& sample, u32 stencil, const Quantiser<Real>& quantiser) {
  const Real error = fabs(sample.original - sample.around.predict(stencil_weight(stencil), quantiser));
  return __float_as_uint(fminf(float(error * quantiser.inverse_step), 1 << 30) + 1) >> 10;
}

// The roughest axis goes first, where it has the fewest points.
DEVICE Choice choose(const Level& level, const u32 (&costs)[3][STENCILS]) {
  Choice choice{};
  u32 least[3];
#pragma unroll
  for (int axis = 0; axis < 3; ++axis) {
    least[axis] = NO_POINTS;
    for (u32 stencil = 0; stencil < STENCILS && level.extents.at[axis] > 1; ++stencil)
      if (costs[axis][stencil] < least[axis])
        least[axis] = costs[axis][stencil], choice.stencils[axis] = stencil;
  }
  if (least[Z] >= max(least[Y], least[X])) choice.order = least[X] > least[Y];
  else if (least[Y] >= least[X]) choice.order = 2 + (least[X] > least[Z]);
  else choice.order = 4 + (least[Y] > least[Z]);
  return choice;
}

// One block, with a thread for each sample. On the coarsest level it also writes `coarse`: the anchors.
extern "C" __global__ void __launch_bounds__(1024)
    tune(const Real* array, Real* coarse, Choice* chosen, const __grid_constant__ Workspace work,
         const __grid_constant__ Level level, const __grid_constant__ Quantiser<Real> quantiser) {
  __shared__ u32 costs[3][STENCILS];
  if (threadIdx.x < 3 * STENCILS) costs[threadIdx.x / STENCILS][threadIdx.x % STENCILS] = 0;
  if (level.first_pass == 0) gather_anchors(array, level, coarse);
  __syncthreads();
  Sample samples[3];
#pragma unroll
  for (int axis = 3 - RANK; axis < 3; ++axis) samples[axis] = draw_sample(array, coarse, level, axis);
#pragma unroll
  for (int axis = 3 - RANK; axis < 3; ++axis)
    for (u32 stencil = 0; stencil < STENCILS; ++stencil) {
      const u32 cost = warp_sum(cost_of(samples[axis], stencil, quantiser));
      if (lane() == 0) atomicAdd(&costs[axis][stencil], cost);
    }
  __syncthreads();
  if (threadIdx.x >= RANK) return;
  const Choice choice = choose(level, costs);
  if (threadIdx.x == 0) *chosen = choice;
  adopt(work, level.first_pass + threadIdx.x, choice);
}

// The decoder's side: a thread for each pass.
extern "C" __global__ void read_choices(const u8* payload, u64 given_bytes, const Choice* choices,
                                        const __grid_constant__ Workspace work) {
  const bool verbatim = payload_bytes(payload, given_bytes, work) == array_bytes(work);
  const Choice choice = verbatim ? Choice{} : choices[threadIdx.x / RANK];
  bool sound = choice.order < ORDERS;
  for (const u32 stencil : choice.stencils) sound &= stencil < STENCILS;
  if (!sound) work.status->damaged = true;
  adopt(work, threadIdx.x, sound ? choice : Choice{});
}
