// The decoder's last step: the block adds its sheets up along z, turns codes into values and stores
// them. A thread keeps to the same places in every sheet, so the sums stay in its registers.
#pragma once
#include "transfer.cuh"
#include "variant.cuh"

struct DecodedTile {
  // Covers a raw sheet, and all that a damaged one can make its warp read.
  static constexpr u32 WORDS = sizeof(Real) == 4 ? (Mode::read_words + 31) / 32 * 32 : 2 * SHEET_CAPACITY;

  u32 sheets[SHEETS][WORDS];  // each first as it is in the stream, then as codes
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
    else if constexpr (Sheets::width >= 64)
      alike ? store_rotated<true>() : store_rotated<false>();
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
          store_streaming(known_global(extent.origin) + (step.row * pitch + step.column), values);
      }
    }
  }

  // A write to part of a 32-byte sector is several times slower than one to all of it. Here a warp
  // holds 64 successive values and stores the aligned 32 among them together, so that only the two
  // ends are partial.
  template <bool Alike>
  DEVICE void store_rotated() const {
    constexpr u32 BYTES = sizeof(Real);
    const Extent<Real> first = tile.extents[0];
#pragma unroll 1
    for (u32 place = threadIdx.x / 32 * 64 + lane(); place < SHEET_CAPACITY; place += 2 * SHEET_THREADS) {
      const u32 row = place / Sheets::width, offset = row * pitch + place % Sheets::width;
      if (Alike && row >= first.rows) break;
      Vector<u32, 1> left_codes = {}, right_codes = {};
#pragma unroll
      for (int sheet = 0; sheet < SHEETS; ++sheet) {
        const Real left = advance(sheet, place, left_codes).at[0];
        const Real right = advance(sheet, place + 32, right_codes).at[0];
        const Extent<Real> extent = tile.extents[sheet];
        const u32 end = row * pitch + (Alike ? first.length : row < extent.rows ? extent.length : 0);
        Real* origin = known_global(extent.origin);
        const bool before_boundary = (u32(u64(origin)) + offset * BYTES) % (32 * BYTES) > lane() * BYTES;
        const u32 in_middle = before_boundary ? offset + 32 : offset,
                  at_ends = before_boundary ? offset : offset + 32;
        if (in_middle < end) store_streaming<1>(origin + in_middle, {before_boundary ? right : left});
        if (at_ends < end) store_streaming<1>(origin + at_ends, {before_boundary ? left : right});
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
