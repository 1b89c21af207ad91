// Doubles a tile's points along one axis after another. A Coder turns predictions into decoded values.
#pragma once
#include "interpolate.cuh"
#include "tile.cuh"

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
