// The encoder's manager warp does all that is done once per tile, with one lane per sheet. That keeps
// the bookkeeping, and every wait on other blocks, out of the warps that work on values.
#pragma once
#include "handover.cuh"
#include "place.cuh"

struct TilePlan {
  u32 tile, words;
  TileKind kind;
  u32 offset;  // of this lane's sheet in the tile
};

DEVICE TilePlan plan_tile(const TileSlot& slot, u32 tile) {
  const SheetSummary sheet = slot.summaries[lane() % SHEETS];
  const u32 raw = slot.extents[lane() % SHEETS].values() * VALUE_WORDS<Real>;
  const u32 raw_end = warp_scan<SHEETS>(raw), coded_end = DIRECTORY_WORDS<Real> + warp_scan<SHEETS>(sheet.words);
  const u32 raw_words = from_lane(raw_end, SHEETS - 1), coded_words = from_lane(coded_end, SHEETS - 1);

  if (all_lanes(raw == 0 || (sheet.flat && same_bits(sheet.level, slot.summaries[0].level))))
    return {tile, VALUE_WORDS<Real>, CONSTANT, 0};
  if (any_lane(sheet.words > MAX_SHEET_WORDS) || coded_words >= raw_words)
    return {tile, raw_words, RAW, raw_end - raw};
  return {tile, coded_words, CODED, coded_end - sheet.words};
}

class TileManager {
 public:
  DEVICE TileManager(const Real* array, IndexEntry* index, Ledger* ledger, const Shape& shape, const Window& whole)
      : array(array), index(index), ledger(ledger), shape(shape), whole(whole), placer(ledger, shape.tiles) {}

  DEVICE void run(TileRing& ring) {
    u32 tile = draw_and_locate(ring[0]), round = 0;
    TileIsMeasured::wait();
    TilePlan waiting;
    for (; tile < shape.tiles; ++round) {
      const u32 next_tile = draw_and_locate(ring[round + 1]);
      NextIsLocated::pass();
      if (round > 0) place(waiting, ring[round - 1]);
      TileIsMeasured::wait();
      waiting = plan_tile(ring[round], tile);
      placer.publish(tile, waiting.words);
      tile = next_tile;
    }
    if (round > 0) place(waiting, ring[round - 1]);
    TileIsMeasured::wait();
  }

 private:
  const Real* array;
  IndexEntry* index;
  Ledger* ledger;
  const Shape& shape;
  const Window& whole;
  Placer placer;

  DEVICE u32 draw_and_locate(TileSlot& slot) {
    const u32 tile = placer.draw_tile();
    const Sheet sheet = locate_sheet<Real, Sheets>(shape, tile, lane() % SHEETS);
    const u32 following = lanes_where(sheet.follows);
    if (lane() < SHEETS) slot.extents[lane()] = extent_of<Sheets>(sheet, array, whole);
    if (lane() == 0) slot.exists = tile < shape.tiles, slot.following = following;
    return tile;
  }

  // Writes all of the tile but its sheets, and tells their warps where those go.
  DEVICE void place(const TilePlan& plan, TileSlot& slot) {
    const u64 start = placer.start_of(plan.tile), end = start + plan.words;
    if (lane() >= SHEETS) return;
    u32* out = reinterpret_cast<u32*>(index + shape.tiles) + start;
    const SheetSummary sheet = slot.summaries[lane()];
    slot.destinations[lane()] = {out + plan.offset, plan.kind == CODED ? sheet.words : 0, plan.kind == RAW};
    if (plan.kind == CODED) reinterpret_cast<SheetEntry*>(out)[lane()] = sheet.entry;
    if (lane() > 0) return;
    if (plan.kind == CONSTANT) store_value(out, sheet.level);
    index[plan.tile] = IndexEntry::of(plan.kind, end);
    if (plan.tile == shape.tiles - 1) ledger->stream_bytes = shape.tiles * sizeof(IndexEntry) + 4 * end;
  }
};
