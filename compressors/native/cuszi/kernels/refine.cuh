// What the spline predictor's encoder and decoder share: refining a level, a tile at a time.
#pragma once
#include "grid.cuh"
#include "quantiser.cuh"

// --- One level of the spline predictor. See `Level` in ../layout.py.

struct Point {
  u32 at[3];
};

struct Level {
  Point extents, strides;
  u32 coarse_pitch, fine_pitch;  // of the decoded points before and after it, in values
  u32 first_pass, tiles_across, tiles_down;

  DEVICE u32 coarse_extent(int axis) const { return extents.at[axis] - extents.at[axis] / 2; }

  DEVICE bool contains(const Point& point) const {
    return point.at[Z] < extents.at[Z] && point.at[Y] < extents.at[Y] && point.at[X] < extents.at[X];
  }

  DEVICE u64 coarse_offset(const Point& cell) const {
    return u64(cell.at[Z] * coarse_extent(Y) + cell.at[Y]) * coarse_pitch + cell.at[X];
  }
  DEVICE u64 fine_offset(const Point& point) const {
    return u64(point.at[Z] * extents.at[Y] + point.at[Y]) * fine_pitch + point.at[X];
  }
  DEVICE u32 index(const Point& point) const {
    return point.at[Z] * strides.at[Z] + point.at[Y] * strides.at[Y] + point.at[X] * strides.at[X];
  }
};

// --- Predicts points halfway between known ones. reference/predictors.py has the same roundings.

constexpr u32 STENCILS = 4;

// Of the curvature: linear, not-a-knot cubic, natural cubic, and a sharper one.
DEVICE Real stencil_weight(u32 stencil) {
  return stencil == 0 ? Real(0) : stencil == 1 ? Real(1. / 16) : stencil == 2 ? Real(3. / 40) : Real(1. / 10);
}

// `line` holds known points from `cell` - 1 on. Those beyond the ends continue straight on.
template <int Length>
DEVICE void extend(Real (&line)[Length], u32 cell, u32 known) {
  if (cell == 0) line[0] = known > 1 ? line[1] + (line[1] - line[2]) : line[1];
#pragma unroll
  for (int each = 2; each < Length; ++each)
    if (cell + each - 1 >= known) line[each] = line[each - 1] + (line[each - 1] - line[each - 2]);
}

// The four known points around a new one.
struct Neighbours {
  Real far_left, left, right, far_right;

  DEVICE Real slope() const { return right - left; }
  DEVICE Real curvature() const { return (left - far_left) + (right - far_right); }

  // In this form a constant is predicted exactly.
  DEVICE Real smooth(Real weight) const { return left + (Real(0.5) * slope() + weight * curvature()); }

  // False beside NaN, infinities and fill values.
  DEVICE bool are_tame(const Quantiser<Real>& quantiser) const {
    return fabs(slope()) + fabs(curvature()) < quantiser.step * MAX_CODE;
  }

  DEVICE Real tamer_neighbour() const {
    return fabs(right) < fabs(left) || (left != left && right == right) ? right : left;
  }

  DEVICE Real predict(Real weight, const Quantiser<Real>& quantiser) const {
    return are_tame(quantiser) ? smooth(weight) : tamer_neighbour();
  }
};

DEVICE Neighbours neighbours_from(const Real* line) { return {line[0], line[1], line[2], line[3]}; }

DEVICE Quad predict_quad(const Neighbours (&around)[4], Real weight, const Quantiser<Real>& quantiser) {
  Quad predicted;
  bool tame = true;
#pragma unroll
  for (int each = 0; each < 4; ++each) {
    predicted.at[each] = around[each].smooth(weight);
    tame &= around[each].are_tame(quantiser);
  }
  if (tame) return predicted;
#pragma unroll
  for (int each = 0; each < 4; ++each)
    if (!around[each].are_tame(quantiser)) predicted.at[each] = around[each].tamer_neighbour();
  return predicted;
}

// A code of zero leaves every bit as it is, even of a NaN.
DEVICE Real correct(Real predicted, Real code, const Quantiser<Real>& quantiser) {
  return code == 0 ? predicted : predicted + code * quantiser.step;
}

// --- The part of a level that one block refines in shared memory.
//
// A tile is a box of cells, each of which starts at a coarse point. Along an axis that is still to be
// refined the block also holds a halo, and recomputes what its neighbours compute there. So the stencils
// reach across tiles, and the stream does not depend on their size.

constexpr int THREADS = 256, MIN_BLOCKS = sizeof(Real) == 4 ? 4 : 2;

// Sets of axes. Those that the array lacks count as refined from the start.
constexpr u32 MISSING_AXES = (1 << (3 - RANK)) - 1, ALL_AXES = 7;
DEVICE constexpr bool has(u32 axes, int axis) { return axes >> axis & 1; }

DEVICE constexpr int cells(int axis) { return axis == Z ? CELLS_Z : axis == Y ? CELLS_Y : CELLS_X; }

DEVICE Point first_cell(const Level& level) {
  const u32 row = blockIdx.x / level.tiles_across;
  return {row / level.tiles_down * cells(Z), row % level.tiles_down * cells(Y),
          blockIdx.x % level.tiles_across * cells(X)};
}

// The points that a block holds once these axes are refined. Local coordinates start at the tile's
// corner, so in the halo before it they wrap round.
template <u32 Refined>
struct Region {
  // A stencil reaches one cell back and two on; along x that takes a quad on each side.
  static DEVICE constexpr int halo_before(int axis) { return has(Refined, axis) ? 0 : axis == X ? 4 : 1; }
  static DEVICE constexpr int length(int axis) {
    if (has(MISSING_AXES, axis)) return 1;
    return has(Refined, axis) ? 2 * cells(axis) : cells(axis) + (axis == X ? 8 : 3);
  }
  static DEVICE constexpr int stride(int axis) {
    return axis == X ? 1 : axis == Y ? length(X) : length(X) * length(Y);
  }
  static DEVICE constexpr int size() { return length(Z) * stride(Z); }

  static DEVICE u32 offset(const Point& local) {
    return (local.at[Z] + halo_before(Z)) * stride(Z) + (local.at[Y] + halo_before(Y)) * stride(Y) +
           local.at[X] + halo_before(X);
  }

  static DEVICE bool is_own(const Point& local) {
    bool own = true;
#pragma unroll
    for (int axis = 0; axis < 3; ++axis) own &= has(Refined, axis) || local.at[axis] < cells(axis);
    return own;
  }

  static DEVICE u32 extent(const Level& level, int axis) {
    return has(Refined, axis) ? level.extents.at[axis] : level.coarse_extent(axis);
  }

  // Calls visit(local, global) for each quad that starts within the array, but for the halo of one axis.
  template <int WithoutHalo = -1, class Visit>
  static DEVICE void for_each_quad(const Level& level, const Point& corner, Visit visit) {
    constexpr u32 across = (WithoutHalo == X ? cells(X) : length(X)) / 4;
    constexpr u32 down = WithoutHalo == Y ? cells(Y) : length(Y);
    constexpr u32 quads = across * down * (WithoutHalo == Z ? cells(Z) : length(Z));
#pragma unroll 1
    for (u32 quad = threadIdx.x; quad < quads; quad += THREADS) {
      Point local{quad / (across * down), quad / across % down, quad % across * 4}, global;
      bool inside = true;
#pragma unroll
      for (int axis = 0; axis < 3; ++axis) {
        if (axis != WithoutHalo) local.at[axis] -= halo_before(axis);
        global.at[axis] = (corner.at[axis] << has(Refined, axis)) + local.at[axis];
        inside &= global.at[axis] < extent(level, axis);
      }
      if (inside) visit(local, global);
    }
  }
};

// Each pass reads one of two buffers and writes the other. The last one writes to global memory.
DEVICE constexpr int buffer_of(u32 refined) { return has(refined, Z) ^ has(refined, Y) ^ has(refined, X); }

template <u32 Refined = MISSING_AXES>
DEVICE constexpr int buffer_size(int buffer) {
  if constexpr (Refined == ALL_AXES) return 0;
  else {
    const bool used = (Refined & MISSING_AXES) == MISSING_AXES && buffer_of(Refined) == buffer;
    const int others = buffer_size<Refined + 1>(buffer);
    return used && Region<Refined>::size() > others ? Region<Refined>::size() : others;
  }
}

template <u32 Refined>
DEVICE Real* points_of() { return &shared_memory<Real>() + buffer_of(Refined) * buffer_size(0); }

extern "C" __device__ const u32 shared_bytes = (buffer_size(0) + buffer_size(1)) * sizeof(Real);

// --- Doubles a tile's points along one axis after another. A Coder turns predictions into decoded values.

// Where a quad of new points belongs.
struct Site {
  u32* word;
  u32 index, stride, count;
  bool is_own;  // or else a neighbouring tile stores its symbols

  DEVICE u32 index_of(int position) const { return index + position * stride; }
};

template <class Coder>
class Refiner {
 public:
  // `fine` takes the level's decoded points, unless it is null.
  DEVICE Refiner(const Coder& coder, const Workspace& work, const Level& level, Real* fine)
      : coder(coder), work(work), level(level), corner(first_cell(level)), fine(fine) {}

  DEVICE void refine(const Real* coarse) const {
    using Coarse = Region<MISSING_AXES>;
    __shared__ Grid grids[RANK];
    if (threadIdx.x < sizeof(grids) / 4)
      start_copy<1>(reinterpret_cast<u32*>(grids) + threadIdx.x,
                    reinterpret_cast<const u32*>(work.grids + level.first_pass) + threadIdx.x, true);
    Coarse::for_each_quad(level, corner, [&](const Point& local, const Point& cell) {
      start_quad_copy(points_of<MISSING_AXES>() + Coarse::offset(local), coarse + level.coarse_offset(cell),
                      count_before(cell.at[X], level.coarse_extent(X)));
    });
    coder.prefetch(level, corner);
    finish_copies();
    __syncthreads();
    run_passes<MISSING_AXES>(grids);
  }

 private:
  const Coder& coder;
  const Workspace& work;
  const Level& level;
  const Point corner;
  Real* const fine;

  // The order is known only on the GPU, so the code for every order is here.
  template <u32 Refined, int Axis = 0>
  DEVICE void run_passes(const Grid* grid) const {
    if constexpr (Axis < 3) {
      if constexpr (!has(Refined, Axis)) {
        if (grid->axis == Axis) {
          run_pass<Refined, Axis>(*grid);
          return run_passes<Refined | 1 << Axis>(grid + 1);
        }
      }
      run_passes<Refined, Axis + 1>(grid);
    }
  }

  template <u32 Refined, int Axis>
  DEVICE void run_pass(const Grid grid) const {
    using Known = Region<Refined>;
    const Real weight = stencil_weight(grid.stencil);
    u32* const symbols = work.symbols + grid.first_word;
    Known::template for_each_quad<Axis>(level, corner, [&](const Point& local, const Point& at) {
      const u32 row = count_before(at.at[X], Axis == X ? level.extents.at[X] / 2 : Known::extent(level, X));
      const Site site{symbols + grid.word(at.at[Z], at.at[Y], at.at[X]),
                      grid.index(at.at[Z], at.at[Y], at.at[X]), grid.strides[X],
                      at.at[Axis] < level.extents.at[Axis] / 2 ? row : 0, Known::is_own(local)};
      const auto input = coder.template fetch<Axis == X>(site);
      Neighbours around[4];
      find_neighbours<Refined, Axis>(points_of<Refined>() + Known::offset(local), at.at[Axis], around);
      const Quad kept{around[0].left, around[1].left, around[2].left, around[3].left};
      const Quad fresh = coder.code(input, predict_quad(around, weight, coder.quantiser), site);
      interleave<Refined | 1 << Axis, Axis>(kept, fresh, local, at);
    });
    if ((Refined | 1 << Axis) != ALL_AXES) __syncthreads();
  }

  template <u32 Refined, int Axis>
  DEVICE void find_neighbours(const Real* left, u32 cell, Neighbours (&around)[4]) const {
    const u32 known = level.coarse_extent(Axis);
    constexpr int stride = Axis == X ? 4 : Region<Refined>::stride(Axis);
    const Quad before = vector_at<4>(left - stride), own = vector_at<4>(left);
    const Quad next = vector_at<4>(left + stride);
    if constexpr (Axis == X) {
      Real line[7] = {before.at[3], own.at[0], own.at[1], own.at[2], own.at[3], next.at[0], next.at[1]};
      if (cell == 0 || cell + 5 >= known) extend(line, cell, known);
#pragma unroll
      for (int each = 0; each < 4; ++each) around[each] = neighbours_from(line + each);
    } else {
      const Quad far = vector_at<4>(left + 2 * stride);
      Real lines[4][4];
#pragma unroll
      for (int each = 0; each < 4; ++each) {
        Real(&line)[4] = lines[each];
        line[0] = before.at[each], line[1] = own.at[each], line[2] = next.at[each], line[3] = far.at[each];
      }
      if (cell == 0 || cell + 2 >= known) {
#pragma unroll
        for (int each = 0; each < 4; ++each) extend(lines[each], cell, known);
      }
#pragma unroll
      for (int each = 0; each < 4; ++each) around[each] = neighbours_from(lines[each]);
    }
  }

  template <u32 Refined, int Axis>
  DEVICE void interleave(const Quad& kept, const Quad& fresh, Point local, Point at) const {
    constexpr bool along_row = Axis == X;
    local.at[Axis] *= 2, at.at[Axis] *= 2;
    store<Refined>(along_row ? Quad{kept.at[0], fresh.at[0], kept.at[1], fresh.at[1]} : kept, local, at);
    local.at[Axis] += along_row ? 4 : 1, at.at[Axis] += along_row ? 4 : 1;
    if (Refined != ALL_AXES || at.at[Axis] < level.extents.at[Axis])
      store<Refined>(along_row ? Quad{kept.at[2], fresh.at[2], kept.at[3], fresh.at[3]} : fresh, local, at);
  }

  template <u32 Refined>
  DEVICE void store(const Quad& quad, const Point& local, const Point& at) const {
    if constexpr (Refined != ALL_AXES)
      vector_at<4>(points_of<Refined>() + Region<Refined>::offset(local)) = quad;
    else if (fine)
      store_quad(fine + level.fine_offset(at), quad, count_before(at.at[X], level.extents.at[X]));
  }
};
