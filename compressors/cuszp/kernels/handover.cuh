// What passes between the encoder's sheet warps and the warp that manages their tiles.
//
//   manager   draw and locate tile n+1 | place tile n-1           | size up tile n
//                           NextIsLocated              TileIsMeasured
//   sheets    quantise tile n          | fetch n+1, predict, size | write out n-1, pack n
#pragma once
#include "transfer.cuh"
#include "variant.cuh"

using CodesAreShared = Barrier<1, SHEET_THREADS>;
using NextIsLocated = Barrier<2, SHEET_THREADS + 32>;
using TileIsMeasured = Barrier<3, SHEET_THREADS + 32>;

struct alignas(16) SheetSummary {
  u32 words;
  SheetEntry entry;
  bool flat;  // every value decodes to `level`
  Real level;
};

// Where a sheet goes: as its packed `words`, or as its values if the tile is raw.
struct alignas(16) Destination {
  u32* out;
  u32 words;
  bool raw;
};

struct TileSlot {
  Extent<const Real> extents[SHEETS];
  SheetSummary summaries[SHEETS];
  Destination destinations[SHEETS];
  u32 exists, following;  // one bit per sheet that has the sheet behind it in the tile
};

// Tiles from n-1 to n+2 can be in use at once.
struct TileRing {
  TileSlot slots[4];

  DEVICE TileSlot& operator[](u32 round) { return slots[round % 4]; }
};
