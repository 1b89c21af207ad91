// The encoder's manager warp does all that is done once per tile. That keeps the bookkeeping, and
// every wait on other blocks, out of the warps that work on values.
#pragma once
#include "place.cuh"
#include "waiting_tiles.cuh"
#include "write_tile.cuh"

class TileManager {
 public:
  DEVICE TileManager(const Real* array, IndexEntry* index, Ledger* ledger, const Shape& shape,
                     const Window& whole, u32* pool)
      : array(array), index(index), ledger(ledger), shape(shape), whole(whole), pool(pool),
        placer(ledger, shape.tiles) {}

  DEVICE void run(TileRing& ring) {
    u32 tile = locate(placer.draw_ticket(), ring[0]);
    until_tile_is_measured();
    for (u32 round = 0; tile < shape.tiles; ++round) {
      // Loads queue up behind the sheets' fetches, so these go out together and before those.
      const u32 ticket = placer.draw_ticket();
      const u32 oldest = waiting.oldest().number;
      const LedgerView view = waiting.count > 0 ? placer.look_before(oldest) : LedgerView{};
      if constexpr (Sheets::stacked) until_codes_are_shared();
      const u32 next_tile = locate(ticket, ring[round + 1]);
      until_next_is_located();

      if (waiting.count > 0) write_oldest_if_placed(view);
      write_until([&] { return waiting.count < MAX_WAITING && waiting.room().holds(last_pool_words); });
      if (const PoolRoom room = waiting.room(); lane() == 0) ring[round].room = room;
      until_tile_is_measured();

      accept(tile, ring[round]);
      tile = next_tile;
    }
    until_tile_is_measured();
    write_until([&] { return waiting.count == 0; });
  }

 private:
  // A longer queue hides more of other blocks' delays, but takes longer to empty at the end.
  static constexpr u32 MAX_WAITING = 4;

  const Real* array;
  IndexEntry* index;
  Ledger* ledger;
  const Shape& shape;
  const Window& whole;
  u32* pool;
  Placer placer;
  WaitingTiles waiting;
  u32 last_pool_words = 0;

  DEVICE u32 locate(u32 ticket, TileSlot& slot) {
    const u32 tile = placer.tile_of(ticket);
    const Sheet sheet = locate_sheet<Real, Sheets>(shape, tile, lane() % SHEETS);
    const u32 following = lanes_where(sheet.follows);
    const Extent<const Real> extent = extent_of<Sheets>(sheet, array, whole);
    if (lane() < SHEETS) slot.extents[lane()] = extent;
    if (Sheets::width >= 64 && shape.width % WIDE<Real>) prefetch_rows(extent);
    if (lane() == 0) slot.exists = tile < shape.tiles, slot.following = following;
    return tile;
  }

  // Unaligned rows are fetched through the L1 cache, which has too few lines to wait on DRAM for a tile.
  DEVICE void prefetch_rows(const Extent<const Real>& extent) const {
#pragma unroll 1
    for (u32 row = lane() / SHEETS; row < extent.rows; row += 32 / SHEETS) {
#pragma unroll
      for (u32 column = 0; column < Sheets::width; column += 128 / sizeof(Real))
        if (column < extent.length) prefetch_to_l2(extent.origin + row * shape.width + column);
    }
  }

  // Settles a measured tile's kind and size, and writes its first words to the pool.
  DEVICE void accept(u32 number, const TileSlot& slot) {
    const SheetSummary sheet = slot.summaries[lane() % SHEETS];
    const u32 values = slot.extents[lane() % SHEETS].values();
    const u32 coded_words = last_pool_words = slot.words_before(SHEETS);
    const u32 raw_words = warp_sum(lane() < SHEETS ? values : 0) * VALUE_WORDS<Real>;

    WaitingTile tile{number, coded_words, CODED, slot.room.start_for(coded_words)};
    if (all_lanes(values == 0 || (sheet.flat && same_bits(sheet.level, slot.summaries[0].level))))
      tile.kind = CONSTANT, tile.words = VALUE_WORDS<Real>;
    else if (any_lane(sheet.words > MAX_SHEET_WORDS) || coded_words >= raw_words)
      tile.kind = RAW, tile.words = raw_words;
    placer.publish(number, tile.words);

    if (!slot.room.holds(coded_words)) {
      write_until([&] { return waiting.count == 0; });
      until_pool_is_empty();
    }
    u32* words = pool + tile.pool_start;
    if (tile.kind == CONSTANT && lane() == 0) store_value(words, sheet.level);
    if (tile.kind == CODED && lane() < SHEETS) reinterpret_cast<SheetEntry*>(words)[lane()] = sheet.entry;
    waiting.push(tile, coded_words);
  }

  template <class Done>
  DEVICE void write_until(Done done) {
    while (!done()) write_oldest_if_placed(placer.look_before(waiting.oldest().number));
  }

  DEVICE void write_oldest_if_placed(const LedgerView& view) {
    const WaitingTile tile = waiting.oldest();
    u64 start;
    if (!placer.find_start(tile.number, view, start)) return;
    const u64 end = start + tile.words;
    u32* out = reinterpret_cast<u32*>(index + shape.tiles) + start;
    if (tile.kind == RAW) write_raw_tile(array, shape, whole, tile.number, out);
    else copy_words(pool + tile.pool_start, tile.words, out);
    if (lane() == 0) {
      index[tile.number] = IndexEntry::of(tile.kind, end);
      if (tile.number == shape.tiles - 1) ledger->stream_bytes = shape.tiles * sizeof(IndexEntry) + 4 * end;
    }
    waiting.pop();
  }
};
