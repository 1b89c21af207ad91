// The part of a level that one block refines in shared memory.
//
// A tile is a box of cells, each of which starts at a coarse point. Along an axis that is still to be
// refined the block also holds a halo, and recomputes what its neighbours compute there. So the stencils
// reach across tiles, and the stream does not depend on their size.
#pragma once
#include "level.cuh"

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
