// The decoder's last step: the block adds its sheets up along z, turns codes into values and stores them.
// A thread keeps to the same places in every sheet, so the sums stay in its registers.
#pragma once
#include "modes.cuh"

// What a sheet needs besides its codes. Sets of slots have a word per patch.
struct SheetDetails {
  u32 signs[32], zeros[32], fills[32];
  Frame frame;
  Bits fill;
  u32 needs;
};

enum Needs : u32 { ZEROS = 1, FILLS = 2, LITERALS = 4, FRAME = 8, TABLES = 16 };

struct DecodedTile {
  // Covers a raw sheet, and all that a sound one can make its warp read.
  static constexpr u32 WORDS = (MAX_READ_OFFSET + (IS_DOUBLE ? 2 * SHEET_CAPACITY : Mode::read_words) + 31) / 32 * 32;

  u32 sheets[SHEETS][WORDS];  // each first as it is in the stream, then as codes, and for float64 low bits
  SheetDetails details[SHEETS];
  Extent<Bits> extents[SHEETS];
};

// A damaged sheet can make its warp read on into what follows.
static_assert(MAX_READ_OFFSET + MAX_EXTENSION_WORDS + Mode::read_words <=
              DecodedTile::WORDS + sizeof(DecodedTile::details) / 4);

// `General` serves every tile. Without it, no sheet may have any needs.
template <bool General>
class Reconstruction {
 public:
  // Each lane gives the flags and the needs of sheet lane() % SHEETS.
  DEVICE Reconstruction(const DecodedTile& tile, const Chosen& quantiser, u32 pitch, u32 flags, u32 needs)
      : tile(tile), quantiser(quantiser), pitch(pitch), adding_sheets(lanes_where(Mode::adds_sheet_behind(flags))),
        with_zeros(sheets_with(needs & ZEROS)), with_fills(sheets_with(needs & FILLS)),
        with_frame(sheets_with(needs & FRAME)), with_tables(sheets_with(needs & TABLES)) {}

  DEVICE void store() const {
    const Extent<Bits> extent = tile.extents[lane() % SHEETS], first = tile.extents[0];
    const bool alike = !General && all_lanes(extent.rows == first.rows && extent.length == first.length);
    if (all_lanes(allows_wide_access<Sheets>(extent, pitch)))
      alike ? store_by<WIDE<Bits>, true>() : store_by<WIDE<Bits>, false>();
    else if constexpr (Sheets::width >= 64)
      alike ? store_rotated<true>() : store_rotated<false>();
    else
      alike ? store_by<1, true>() : store_by<1, false>();
  }

 private:
  // The general code is long, so its loops stay loops.
  static constexpr int UNROLLED = General ? 1 : 8;

  const DecodedTile& tile;
  const Chosen& quantiser;
  const u32 pitch;
  const u32 adding_sheets, with_zeros, with_fills, with_frame, with_tables;  // a bit per sheet

  static DEVICE u32 sheets_with(bool need) { return General ? lanes_where(need) : 0; }

  // Where all sheets have the same size, a place is tested once and not in each.
  template <int Count, bool Alike>
  DEVICE void store_by() const {
    using Step = Access<Sheets, SHEET_THREADS, Count>;
#pragma unroll UNROLLED
    for (int turn = 0; turn < Step::turns; ++turn) {
      const Step step(threadIdx.x, turn);
      if (Alike && !step.is_inside(tile.extents[0])) continue;
      Vector<u32, Count> codes = {};
#pragma unroll UNROLLED
      for (int sheet = 0; sheet < SHEETS; ++sheet) {
        const Vector<Bits, Count> values = advance(sheet, step.place, codes);
        const Extent<Bits> extent = tile.extents[sheet];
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
    constexpr u32 BYTES = sizeof(Bits);
    const Extent<Bits> first = tile.extents[0];
#pragma unroll 1
    for (u32 place = threadIdx.x / 32 * 64 + lane(); place < SHEET_CAPACITY; place += 2 * SHEET_THREADS) {
      const u32 row = place / Sheets::width, offset = row * pitch + place % Sheets::width;
      if (Alike && row >= first.rows) break;
      Vector<u32, 1> left_codes = {}, right_codes = {};
#pragma unroll UNROLLED
      for (int sheet = 0; sheet < SHEETS; ++sheet) {
        const Bits left = advance(sheet, place, left_codes).at[0];
        const Bits right = advance(sheet, place + 32, right_codes).at[0];
        const Extent<Bits> extent = tile.extents[sheet];
        const u32 end = row * pitch + (Alike ? first.length : row < extent.rows ? extent.length : 0);
        Bits* origin = known_global(extent.origin);
        const bool before_boundary = (u32(u64(origin)) + offset * BYTES) % (32 * BYTES) > lane() * BYTES;
        const u32 in_middle = before_boundary ? offset + 32 : offset,
                  at_ends = before_boundary ? offset : offset + 32;
        if (in_middle < end) store_streaming<1>(origin + in_middle, {before_boundary ? right : left});
        if (at_ends < end) store_streaming<1>(origin + at_ends, {before_boundary ? left : right});
      }
    }
  }

  template <int Count>
  DEVICE Vector<Bits, Count> advance(int sheet, u32 place, Vector<u32, Count>& codes) const {
    const Vector<u32, Count> own = vector_at<Count>(tile.sheets[sheet] + place);
    const u32 adds = Sheets::stacked ? adding_sheets >> sheet & 1 : 0;
#pragma unroll
    for (int i = 0; i < Count; ++i) codes.at[i] = codes.at[i] * adds + own.at[i];
    Vector<Bits, Count> values = dequantise(quantiser, sheet, place, codes);
    if (has_slot(with_fills, sheet)) replace(values, tile.details[sheet].fills, place, tile.details[sheet].fill);
    return values;
  }

  template <class Kind, int Count>
  DEVICE Vector<Bits, Count> dequantise(const Kind& quantiser, int sheet, u32 place,
                                        const Vector<u32, Count>& codes) const {
    Vector<Bits, Count> values;
    if constexpr (Kind::keeps_signs_apart) {
      values = whole_codes(sheet, place, codes);
#pragma unroll
      for (Bits& value : values.at) value = quantiser.magnitude(value);
      if (has_slot(with_zeros, sheet)) replace(values, tile.details[sheet].zeros, place, 0);
      const u32 signs = Sheets::slots_from<Count>(tile.details[sheet].signs, place);
#pragma unroll
      for (int i = 0; i < Count; ++i) values.at[i] |= Bits(signs << (31 - i)) << LOW_BITS & SIGN;
    } else if (has_slot(with_tables, sheet)) {
      values = whole_codes(sheet, place, codes);
#pragma unroll
      for (Bits& value : values.at) value = quantiser.value(value);
    } else {
#pragma unroll
      for (int i = 0; i < Count; ++i) values.at[i] = quantiser.plain_value(codes.at[i]);
    }
    return values;
  }

  template <int Count>
  DEVICE Vector<Bits, Count> whole_codes(int sheet, u32 place, const Vector<u32, Count>& codes) const {
    Vector<Bits, Count> whole;
#pragma unroll
    for (int i = 0; i < Count; ++i) whole.at[i] = int(codes.at[i]);
    if ((IS_DOUBLE || Chosen::is_lossless) && has_slot(with_frame, sheet)) {
      const Frame frame = tile.details[sheet].frame;
      Vector<u32, Count> lows = {};
      if (IS_DOUBLE && frame.shared < frame.shift) lows = vector_at<Count>(tile.sheets[sheet] + SHEET_CAPACITY + place);
#pragma unroll
      for (int i = 0; i < Count; ++i) whole.at[i] = frame.whole(codes.at[i], lows.at[i]);
    }
    return whole;
  }

  template <int Count>
  static DEVICE void replace(Vector<Bits, Count>& values, const u32* set, u32 place, Bits with) {
    const u32 slots = Sheets::slots_from<Count>(set, place);
#pragma unroll
    for (int i = 0; i < Count; ++i)
      if (has_slot(slots, i)) values.at[i] = with;
  }
};
