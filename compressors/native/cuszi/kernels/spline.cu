// The spline predictor's kernels. Each runs once for every level, but for `read_choices`.
#include "refine.cuh"

// --- Chooses a level's stencils and order of axes, by how well its coarse points predict a sample.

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

// --- The symbols of one level of the spline predictor, and its points as the decoder will get them.

// Adding ROUNDER rounds to an integer, and leaves it in the low bits of the sum.
struct Correction {
  Real rounded;

  DEVICE Correction(Real original, Real predicted, const Quantiser<Real>& quantiser)
      : rounded((original - predicted) * quantiser.inverse_step + Quantiser<Real>::ROUNDER) {}

  DEVICE Real steps() const { return rounded - Quantiser<Real>::ROUNDER; }
  DEVICE u32 code() const { return zigzag_small(u32(bits_of(rounded)) - Quantiser<Real>::ZERO); }
};

struct Coded {
  Real decoded;
  u32 code;
  bool exact;
};

// Any value at all. Kept out of line, since the code for every pass calls it.
__device__ __noinline__ Coded code_any(Real original, Real predicted, Quantiser<Real> quantiser) {
  const Correction correction(original, predicted, quantiser);
  const Real decoded = correct(predicted, correction.steps(), quantiser);
  if (fabs(original - decoded) < quantiser.limit && fabs(correction.steps()) < MAX_CODE)
    return {decoded, correction.code(), false};
  return {original, 0, bits_of(original) != bits_of(predicted)};
}

struct Encoder {
  const Real* array;
  const Workspace& work;
  const Quantiser<Real>& quantiser;

  // Later passes then wait for the cache and not for memory. Coarse levels use too little of each line.
  DEVICE void prefetch(const Level& level, const Point& corner) const {
    constexpr u32 rows_down = Region<ALL_AXES>::length(Y), rows = rows_down * Region<ALL_AXES>::length(Z);
    constexpr u32 line = 128 / sizeof(Real), lines = 2 * cells(X) / line;
    if (level.strides.at[X] > 2) return;
    for (u32 each = threadIdx.x; each < rows * lines; each += THREADS) {
      const u32 row = each / lines;
      const Point point{2 * corner.at[Z] + row / rows_down, 2 * corner.at[Y] + row % rows_down,
                        2 * corner.at[X] + each % lines * line};
      if (level.contains(point)) prefetch_to_l2(array + level.index(point));
    }
  }

  DEVICE Quad code(const Quad& original, const Quad& predicted, const Site& site) const {
    Quad decoded;
    u32 codes[4];
    bool ordinary = true;
#pragma unroll
    for (int each = 0; each < 4; ++each) {
      const Correction correction(original.at[each], predicted.at[each], quantiser);
      // Of the values that pass, this differs from `correct` only in the sign of a zero.
      decoded.at[each] = predicted.at[each] + correction.steps() * quantiser.step;
      codes[each] = bits_of(correction.rounded);
      ordinary &= fabs(original.at[each] - decoded.at[each]) < quantiser.limit;
      ordinary &= fabs(correction.steps()) < WIDE / 2;
    }
    u32 word = zigzag_bytes(word_of(codes));
    if (!ordinary) {
#pragma unroll
      for (int each = 0; each < 4; ++each) {
        const Coded coded = code_any(original.at[each], predicted.at[each], quantiser);
        decoded.at[each] = coded.decoded;
        if (site.is_own && each < site.count)
          codes[each] = store_symbol(coded.code, coded.exact, work.wide_codes + site.index_of(each));
      }
      word = word_of(codes);
    }
    if (site.is_own && site.count > 0) *site.word = word & low_bits(8 * site.count);
    return decoded;
  }

  template <bool OddColumns>
  DEVICE Quad fetch(const Site& site) const {
    const Real* first = array + site.index;
    if (site.stride == 1) return load_quad(first, site.count);
    if (site.stride > 2 || site.count < 4 || site.index + 8 > work.values || !is_aligned(first - OddColumns))
      return gather_quad(first, site.stride, site.count);
    const Vector<Real, 8> both = vector_at<8>(first - OddColumns);
    return {both.at[OddColumns], both.at[OddColumns + 2], both.at[OddColumns + 4], both.at[OddColumns + 6]};
  }
};

extern "C" __global__ void __launch_bounds__(THREADS, MIN_BLOCKS)
    encode_level(const Real* __restrict__ array, const Real* __restrict__ coarse, Real* __restrict__ fine,
                 const __grid_constant__ Workspace work, const __grid_constant__ Level level,
                 const __grid_constant__ Quantiser<Real> quantiser) {
  const Encoder encoder{array, work, quantiser};
  Refiner<Encoder>(encoder, work, level, fine).refine(coarse);
}

// --- The points of one level of the spline predictor, from those of the coarser one and the symbols.

DEVICE Real signed_byte(u32 word, int position) { return static_cast<signed char>(word >> 8 * position); }

struct Decoder {
  const Real* array;  // the entropy decoder has put the exact values in their places
  const Workspace& work;
  const Quantiser<Real>& quantiser;

  // The passes then wait for the cache and not for memory.
  DEVICE void prefetch(const Level& level, const Point& corner) const {
    u32 refined = MISSING_AXES;
#pragma unroll
    for (int pass = 0; pass < RANK; ++pass) {
      const Grid& grid = work.grids[level.first_pass + pass];
      const u32 rows_down = cells(Y) << has(refined, Y), layer = threadIdx.x >> highest_one(rows_down);
      const u32 z = (corner.at[Z] << has(refined, Z)) + layer;
      const u32 y = (corner.at[Y] << has(refined, Y)) + (threadIdx.x & (rows_down - 1));
      const u32 x = corner.at[X] << has(refined, X);
      const bool in_tile = layer < cells(Z) << has(refined, Z);
      if (RANK > 1 && in_tile && z < grid.depth && y < grid.height && x < grid.width)
        prefetch_to_l2(work.symbols + grid.first_word + grid.word(z, y, x));
      refined |= 1 << grid.axis;
    }
  }

  template <bool OddColumns>
  DEVICE u32 fetch(const Site& site) const { return site.count > 0 ? *site.word : 0; }

  DEVICE Quad code(u32 word, const Quad& predicted, const Site& site) const {
    const u32 codes = unzigzag_bytes(word);
    Quad decoded;
#pragma unroll
    for (int each = 0; each < 4; ++each)
      decoded.at[each] = correct(predicted.at[each], signed_byte(codes, each), quantiser);
    if (!has_wide(word)) return decoded;
#pragma unroll
    for (int each = 0; each < 4; ++each) {
      const u32 symbol = symbol_of(word, each), index = site.index_of(each);
      if (symbol == WIDE)
        decoded.at[each] = correct(predicted.at[each], int(unzigzag(work.wide_codes[index])), quantiser);
      if (symbol == EXACT) decoded.at[each] = array[index];
    }
    return decoded;
  }
};

// On the finest level, `fine` is `array`. An exact value is written over with the same bits.
extern "C" __global__ void __launch_bounds__(THREADS, MIN_BLOCKS)
    decode_level(const Real* array, const Real* __restrict__ coarse, Real* fine,
                 const __grid_constant__ Workspace work, const __grid_constant__ Level level,
                 const __grid_constant__ Quantiser<Real> quantiser) {
  const Decoder decoder{array, work, quantiser};
  Refiner<Decoder>(decoder, work, level, fine).refine(coarse);
}
