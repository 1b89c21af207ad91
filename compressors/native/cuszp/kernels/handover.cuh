// What passes between the encoder's sheet warps and the warp that manages their tiles.
//
//   manager   locate tile n+1 | write out older tiles    | publish the size of n
//   sheets    quantise tile n | predict, size, fetch n+1 | pack n into the pool
//                     next is located            tile is measured
//
// Packed tiles wait in a pool in shared memory until the sizes of all earlier tiles are known. It
// holds several, so a block runs on while others lag behind it.
#pragma once
#include "transfer.cuh"
#include "variant.cuh"

// Every warp passes these barriers in the same order. The names say what is true after each.
DEVICE void until_codes_are_shared() { block_barrier(); }  // in stacked layouts only
DEVICE void until_next_is_located() { block_barrier(); }
DEVICE void until_tile_is_measured() { block_barrier(); }
DEVICE void until_pool_is_empty() { block_barrier(); }  // only if the tile does not fit

constexpr u32 POOL_WORDS = DIRECTORY_WORDS<Real> + SHEETS * MAX_SHEET_WORDS;

struct alignas(16) SheetSummary {
  u32 words;
  SheetEntry entry;
  bool flat;  // every value decodes to `level`
  Real level;
};

// The pool is a ring of whole tiles: one that does not fit after the newest goes to the start.
struct alignas(16) PoolRoom {
  u32 head, at_head, at_start;

  DEVICE bool holds(u32 words) const { return words <= max(at_head, at_start); }
  DEVICE u32 start_for(u32 words) const { return words <= at_head ? head : 0; }
};

struct TileSlot {
  Extent<const Real> extents[SHEETS];
  SheetSummary summaries[SHEETS];
  PoolRoom room;
  u32 exists, following;  // one bit per sheet that has the sheet behind it in the tile

  // Of the pool, for the sheets before `position`. Sheets that are too long make their tile raw.
  DEVICE u32 words_before(u32 position) const {
    const u32 words = min(summaries[lane() % SHEETS].words, MAX_SHEET_WORDS);
    return DIRECTORY_WORDS<Real> + warp_sum(lane() < position ? words : 0);
  }
};

// Tiles n to n+2 can be in use at once.
struct TileRing {
  TileSlot slots[4];

  DEVICE TileSlot& operator[](u32 round) { return slots[round % 4]; }
};
