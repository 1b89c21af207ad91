// Runs all the passes of the spline predictor, in one launch.
//
// Blocks draw tiles in order, from the coarsest stage on, and wait until the stage before has ended. Along an
// axis that is still to be doubled, a block also holds a halo, and recomputes what its neighbours compute
// there. So the stencils reach across tiles, and the stream does not depend on their size.
#include "refine.cuh"

constexpr u32 MIN_BLOCKS = sizeof(Real) == 4 ? 3 : 2;
constexpr u32 DRAWER = THREADS - 1;  // the last warp has least to do in a first pass

struct AllSteps {
  Steps by_tightening[TIGHTENINGS];
};

// A tile that a block has drawn: its corner, and then its stage.
using Drawn = Vector<u32, 4>;
constexpr u32 NO_STAGE = ~0u;

struct Shared {
  Real points[TILE_SLOTS];
  Grid grids[MAX_PASSES];
  Stage stages[MAX_STAGES];
  Settings settings[MAX_PASSES];
  Drawn drawn[2];  // in turn
};
static_assert(TILE_SLOTS >= TOP_POINTS);

extern "C" __device__ const u32 shared_bytes = sizeof(Shared);

DEVICE Drawn locate_tile(u32 number, u32 earlier_stage) {
  const Stage* stages = shared_memory<Shared>().stages;
  if (number >= stages[0].end_tile) return {0, 0, 0, NO_STAGE};
  u32 own = earlier_stage;
  while (number >= stages[own].end_tile) --own;
  number -= stages[own].first_tile;
  const u32 row = has_halo(X) ? number / stages[own].tiles_across : number;
  const u32 layer = has_halo(Z) ? row / stages[own].tiles_down : 0;
  return {layer * side(Z), (row - layer * stages[own].tiles_down) * side(Y),
          (number - row * stages[own].tiles_across) * side(X), own};
}

// --- Blocks tell each other of their progress through one counter.

DEVICE void fence() { asm volatile("fence.acq_rel.gpu;" ::: "memory"); }

// After a barrier.
DEVICE void report_progress(State& state) {
  if (threadIdx.x != DRAWER) return;
  fence();
  atomicAdd(&state.progress, 1);
}

DEVICE u32 acquire(const u32* address) {
  u32 value;
  asm volatile("ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(value) : "l"(address) : "memory");
  return value;
}

// Until the counter is `near`, the block asks seldom, so as not to hold up those that are about to go on.
DEVICE void await_progress(const State& state, u32 near, u32 wanted) {
  if (threadIdx.x == 0) {
    while (load_from_other_blocks(&state.progress) < near) __nanosleep(1000);
    while (acquire(&state.progress) < wanted) {}
  }
  __syncthreads();
}

// The top stage counts twice: once when it has loaded its points.
DEVICE void await_stage(const State& state, u32 number) {
  const Stage& stage = shared_memory<Shared>().stages[number];
  await_progress(state, 1 + stage.first_tile, 1 + stage.end_tile);
}

// --- The two kinds of stage.

DEVICE void run_top(u32 number, Real* array, const Workspace& work, State& state) {
  const Shared& shared = shared_memory<Shared>();
  const Stage stage = shared.stages[number];
  const u32 height = stage.extents[Y], width = stage.extents[X], count = stage.extents[Z] * height * width;
  if (ENCODES) {
#pragma unroll 2
    for (u32 each = threadIdx.x; each < count; each += THREADS) {
      const u32 row = small_quotient(each, width), z = small_quotient(row, height);
      const u32 index =
          z * stage.strides[Z] + (row - z * height) * stage.strides[Y] + (each - row * width) * stage.strides[X];
      start_copy<1>(tile_points() + each, array + index, true);
    }
  } else {
    const Schedule& schedule = state.schedule;
    if (threadIdx.x < schedule.anchors)
      tile_points()[schedule.anchor_places[threadIdx.x]] = schedule.anchor_values[threadIdx.x];
    // Each pass would wait for its symbols in turn. The early passes' come first in memory.
    if (threadIdx.x < shared.grids[stage.end_pass - 1].first_word / 8) {
      for (u32 each = 0; each < 8; each += 4) prefetch_to_l1(&work.symbols_at(8 * threadIdx.x + each));
      for (u32 each = 0; each < 8; each += 2) prefetch_to_l1(work.wide_codes + 8 * threadIdx.x + each);
    }
  }
  finish_copies();
  __syncthreads();
  if (threadIdx.x == DRAWER) atomicAdd(&state.progress, 1);
#pragma unroll 1
  for (u32 pass = 0; pass < stage.end_pass; ++pass) {
    refine_top(shared.grids[pass], shared.settings[pass], array, work);
    __syncthreads();
  }
  if (ENCODES && number == 0) return;
  Real* const points = number > 0 ? work.points[number & 1] : array;
#pragma unroll 4
  for (u32 each = threadIdx.x; each < count; each += THREADS) points[each] = tile_points()[each];
  __syncthreads();
  report_progress(state);
}

// For a tile that the block will take next. It then waits for the cache, and not for memory.
DEVICE void prefetch_tile(const Drawn drawn, const Real* array, const Workspace& work) {
  if (drawn.at[3] == NO_STAGE) return;
  const Shared& shared = shared_memory<Shared>();
  const Stage stage = shared.stages[drawn.at[3]];
  const Tile tile{stage, drawn};
  if (ENCODES) tile.prefetch_originals(array);
  // A quarter of the block for the known points, and one for each pass's symbols.
  const u32 quarter = threadIdx.x / 64, pass = stage.first_pass + quarter - 1;
  if (quarter == 0) tile.prefetch_known(work.points[~drawn.at[3] & 1]);
  else if (!ENCODES && pass < stage.end_pass) tile.prefetch_symbols(shared.grids[pass], work, threadIdx.x % 64);
}

// The encoder only reads `array`. The decoder writes each exact value over with the same bits.
extern "C" __global__ void __launch_bounds__(THREADS, MIN_BLOCKS)
    spline(Real* array, const __grid_constant__ Workspace work, const __grid_constant__ AllSteps all_steps) {
  Shared& shared = shared_memory<Shared>();
  State& state = *known_global(work.state);
  const Schedule& schedule = state.schedule;
  for (u32 word = 4 * threadIdx.x; word < (sizeof(shared.grids) + sizeof(shared.stages)) / 4; word += 4 * THREADS)
    start_copy<4>(reinterpret_cast<u32*>(shared.grids) + word, reinterpret_cast<const u32*>(schedule.grids) + word,
                  true);
  const auto draw = [&] { return threadIdx.x == DRAWER ? atomicAdd(&state.drawn_tiles, 1) : 0; };
  const u32 first_tile = draw(), top = schedule.top_stage, passes = schedule.passes;
  const Method method = schedule.method;
  finish_copies();
  __syncthreads();
  if (method != SPLINE) return;
  if (threadIdx.x < passes) {
    const Grid& grid = shared.grids[threadIdx.x];
    shared.settings[threadIdx.x] = {all_steps.by_tightening[grid.tightening], WEIGHTS[grid.stencil]};
  }
  if (threadIdx.x == DRAWER) shared.drawn[0] = locate_tile(first_tile, top);
  __syncthreads();
  if (shared.drawn[0].at[3] == top) {
    run_top(top, array, work, state);
    if (ENCODES && top == 0) return;
    if (threadIdx.x == DRAWER) shared.drawn[0] = locate_tile(draw(), top);
    __syncthreads();
  } else if (ENCODES) {
    await_progress(state, 0, 1);  // the top stage's few loads would queue behind everyone's
  }

  for (u32 turn = 0, awaited = top;; turn ^= 1) {
    const Drawn drawn = shared.drawn[turn];
    const u32 number = from_lane(drawn.at[3], 0);  // so that the compiler knows it to be the same in all lanes
    if (number == NO_STAGE) return;
    const Stage stage = shared.stages[number];
    const Tile tile{stage, drawn};
    // Earlier loads would hold up the small stages, which everything waits for.
    if (number != awaited && number + 1 < top) await_stage(state, number + 2);
    if (ENCODES) tile.load_originals(array);
#pragma unroll 1
    for (u32 pass = stage.first_pass; pass + ENCODES < stage.end_pass; ++pass)  // the last has no halo
      run_pass(shared.grids[pass], drawn, array, work, Load{});
    if (number != awaited) await_stage(state, number + 1);
    awaited = number;
    const u32 next_tile = draw();
    tile.load_known(work.points[~number & 1]);
    if (threadIdx.x == DRAWER) shared.drawn[turn ^ 1] = locate_tile(next_tile, number);
    finish_copies();
    __syncthreads();
    if (stage.end_tile > gridDim.x) prefetch_tile(shared.drawn[turn ^ 1], array, work);

    // Nothing needs the points of the encoder's last stage.
    const bool stores_tile = ENCODES ? number > 0 : !stores_directly(shared.grids[stage.end_pass - 1].axis);
    const auto points = [&] { return number > 0 ? work.points[number & 1] : array; };
#pragma unroll 1
    for (u32 pass = stage.first_pass, end_pass = stage.end_pass; pass < end_pass; ++pass) {
      const Refine refine{shared.settings[pass], stores_tile || pass + 1 < end_pass, points()};
      run_pass(shared.grids[pass], shared.drawn[turn], array, work, refine);
      __syncthreads();
    }
    if (stores_tile) {
      Tile{shared.stages[number], shared.drawn[turn]}.store(points());
      __syncthreads();
    }
    if (number > 0) report_progress(state);
  }
}
