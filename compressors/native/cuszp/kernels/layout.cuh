// Where values lie. A lane holds a patch, a warp a sheet of 32 patches, a block a tile of sheets.
// geometry.py chooses the layout and fills the structures below.
#pragma once
#include "bits.cuh"
#include "memory.cuh"

// One value per slot of a lane's patch, row by row. Index it with constants only, so that it
// stays in registers.
using Patch = u32[32];

constexpr int SHEET_CAPACITY = 1024;

// A tile is 32 KiB of input in either precision.
template <class T>
constexpr int TILE_SHEETS = 32 / sizeof(T);

template <int PatchWidth, int LanesAcross, bool Stacked>
struct Layout {
  static constexpr int patch_width = PatchWidth;
  static constexpr int patch_height = 32 / PatchWidth;
  static constexpr int slots = patch_width * patch_height;
  static constexpr int lanes_across = LanesAcross;
  static constexpr int lanes_down = 32 / LanesAcross;
  static constexpr int width = patch_width * lanes_across;
  static constexpr int height = patch_height * lanes_down;
  static constexpr int values = width * height;
  // The array has more than one plane.
  static constexpr bool stacked = Stacked;
  // Unusual patches are chosen only to span the array's whole width.
  static constexpr bool contiguous = PatchWidth != 4;
  static_assert(!contiguous || (LanesAcross == 1 && !Stacked));
  // How many successive slots are neighbours in memory, aligned for one access.
  static constexpr int run = slots == 32 ? 4 : 1;

  static DEVICE u32 left() { return lane() % lanes_across * patch_width; }
  static DEVICE u32 top() { return lane() / lanes_across * patch_height; }
  static DEVICE u32 column(u32 slot) { return left() + slot % patch_width; }
  static DEVICE u32 row(u32 slot) { return top() + slot / patch_width; }

  // Place in shared memory of a sheet's n-th value. In narrow sheets, lanes one above the other
  // would meet in the same banks, so their runs are permuted.
  static DEVICE u32 swizzle(u32 n) {
    constexpr u32 mask = run == 4 && lanes_across < 8 ? (8 - lanes_across) * 4 : 0;
    return n ^ ((n >> 3) & mask);
  }
  static DEVICE u32 place_of(u32 slot) { return swizzle(row(slot) * width + column(slot)); }
};

// Division by a number that is fixed for the launch, as a multiplication.
struct Divisor {
  u64 reciprocal;  // (2^64 - 1) / value
  u32 value;

  DEVICE u32 quotient(u32 n) const { return __umul64hi(reciprocal, n + 1); }
};

// The array, folded to three axes. A pile is the sheets at one (y, x); a slab is TILE_SHEETS planes.
struct Shape {
  Divisor piles, piles_across;
  Divisor last_slab_depth;  // of the planes left after the whole slabs
  u64 height;
  u32 width, whole_slabs, sheets, tiles;
};

// The part of the array that is in memory. Its edges never cut a sheet.
struct Window {
  u64 top, height;
  u32 front, depth, left, width;
};

struct Sheet {
  u64 top;
  u32 plane, left;
  u32 rows, columns;  // inside the array; no rows if the tile ends before this sheet
  bool follows;       // the tile's previous sheet is the one behind this

  DEVICE u32 values() const { return rows * columns; }

  DEVICE bool lies_in(const Window& window) const {
    return plane - window.front < window.depth && top - window.top < window.height &&
           left - window.left < window.width;
  }
  DEVICE u64 origin_in(const Window& window) const {
    return ((plane - window.front) * window.height + (top - window.top)) * window.width +
           (left - window.left);
  }
};

// Sheets are numbered by slab, then pile, then plane. A shallow last slab therefore packs several
// piles into a tile and leaves no warp idle.
template <class T, class L>
DEVICE Sheet locate_sheet(const Shape& shape, u32 tile, u32 position) {
  const u32 number = tile * TILE_SHEETS<T> + position;
  u32 pile = number, slab = 0, level = 0;
  if constexpr (L::stacked) {
    slab = min(shape.piles.quotient(tile), shape.whole_slabs);
    const u32 in_slab = number - slab * shape.piles.value * TILE_SHEETS<T>;
    const bool whole = slab < shape.whole_slabs;
    pile = whole ? in_slab / TILE_SHEETS<T> : shape.last_slab_depth.quotient(in_slab);
    level = in_slab - pile * (whole ? TILE_SHEETS<T> : shape.last_slab_depth.value);
  }
  const u32 down = L::contiguous ? pile : shape.piles_across.quotient(pile);

  Sheet sheet;
  sheet.plane = slab * TILE_SHEETS<T> + level;
  sheet.top = u64(down) * L::height;
  sheet.left = L::contiguous ? 0 : (pile - down * shape.piles_across.value) * L::width;
  sheet.rows = number < shape.sheets ? min(shape.height - sheet.top, u64(L::height)) : 0;
  sheet.columns = L::contiguous ? L::width : min(shape.width - sheet.left, u32(L::width));
  sheet.follows = position > 0 && level > 0;
  return sheet;
}

DEVICE bool has_slot(u32 slots, u32 slot) { return slots & (1u << slot); }

template <class L, class T>
DEVICE void read_patch(const T* sheet, T (&patch)[32]) {
#pragma unroll
  for (int slot = 0; slot < L::slots; slot += L::run) {
    const Vector<T, L::run> run = vector_at<L::run>(sheet + L::place_of(slot));
#pragma unroll
    for (int i = 0; i < L::run; ++i) patch[slot + i] = run.at[i];
  }
}

// Overwrites the sheet once every lane has finished reading it.
template <class L>
DEVICE void replace_patch(u32* sheet, const Patch& patch) {
  __syncwarp();
#pragma unroll
  for (int slot = 0; slot < L::slots; slot += L::run) {
    Vector<u32, L::run> run;
#pragma unroll
    for (int i = 0; i < L::run; ++i) run.at[i] = patch[slot + i];
    vector_at<L::run>(sheet + L::place_of(slot)) = run;
  }
}
