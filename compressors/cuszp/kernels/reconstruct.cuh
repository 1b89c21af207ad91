// The decoder's last step: the block adds its sheets up along z, turns codes into values and stores
// them. A thread keeps to the same places in every sheet, so the sums stay in its registers.
#pragma once
#include "transfer.cuh"
#include "variant.cuh"

struct DecodedTile {
  // Each sheet first as it is in the stream, then as codes. The length covers all that a damaged
  // sheet can make its warp read.
  u32 sheets[SHEETS][(Mode::read_words + 31) / 32 * 32];
  Extent<Real> extents[SHEETS];
};

struct Reconstruction {
  const DecodedTile& tile;
  const Quantiser<Real>& quantiser;
  u32 pitch;
  u32 adding_sheets;  // one bit for each that was predicted from the sheet behind

  DEVICE void store() const {
    const Extent<Real> extent = tile.extents[lane() % SHEETS], first = tile.extents[0];
    const bool alike = all_lanes(extent.rows == first.rows && extent.length == first.length);
    if (all_lanes(allows_wide_access<Sheets>(extent, pitch)))
      alike ? store_by<WIDE<Real>, true>() : store_by<WIDE<Real>, false>();
    else
      alike ? store_by<1, true>() : store_by<1, false>();
  }

  // Where all sheets have the same size, a place is tested once and not in each.
  template <int Count, bool Alike>
  DEVICE void store_by() const {
    using Step = Access<Sheets, SHEET_THREADS, Count>;
#pragma unroll
    for (int turn = 0; turn < Step::turns; ++turn) {
      const Step step(threadIdx.x, turn);
      if (Alike && !step.is_inside(tile.extents[0])) continue;
      Vector<u32, Count> codes = {};
#pragma unroll
      for (int sheet = 0; sheet < SHEETS; ++sheet) {
        const Vector<Real, Count> values = advance(sheet, step.place, codes);
        const Extent<Real> extent = tile.extents[sheet];
        if (Alike || step.is_inside(extent))
          vector_at<Count>(known_global(extent.origin) + (step.row * pitch + step.column)) = values;
      }
    }
  }

  template <int Count>
  DEVICE Vector<Real, Count> advance(int sheet, u32 place, Vector<u32, Count>& codes) const {
    const Vector<u32, Count> own = vector_at<Count>(tile.sheets[sheet] + place);
    const u32 adds = Sheets::stacked ? adding_sheets >> sheet & 1 : 0;
    Vector<Real, Count> values;
#pragma unroll
    for (int i = 0; i < Count; ++i) {
      codes.at[i] = codes.at[i] * adds + own.at[i];
      values.at[i] = quantiser.value(codes.at[i]);
    }
    return values;
  }
};
