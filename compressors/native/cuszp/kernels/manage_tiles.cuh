// The encoder's manager warp does all that is done once per tile. That keeps the bookkeeping, and
// every wait on other blocks, out of the warps that work on values.
#pragma once
#include "modes.cuh"

// --- What passes between the encoder's sheet warps and the warp that manages their tiles.
//
//   manager   locate tile n+1 | write out older tiles    | publish the size of n
//   sheets    quantise tile n | predict, size, fetch n+1 | pack n into the pool
//                     next is located            tile is measured
//
// Packed tiles wait in a pool in shared memory until the sizes of all earlier tiles are known. It
// holds several, so a block runs on while others lag behind it.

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

// --- A single-pass prefix scan of the tiles' sizes gives each its start in the stream.
//
// Blocks are persistent and draw tiles in order. Each enters its tiles' sizes in a ledger, singly and
// summed over groups of 32, and keeps its own running total of whole groups. So placing a tile takes
// two reads, and no total passes from block to block. A block waits only for tiles below all that it
// still has to publish, and every tile that was drawn belongs to a running block, so none waits for ever.

constexpr u32 GROUP_TILES = 32;

// Followed by two lists of the tiles' words, which are never zero, and two of the groups' sums.
// Launches alternate between the two, and each clears the other's. All is zeroed once, when it is
// allocated, and every launch must use the same grid.
struct alignas(128) Ledger {
  u64 stream_bytes;
  u32 ticket;
  u32 damaged;  // the decoder's only use of scratch memory
};

// What one lane has read of the ledger.
struct LedgerView {
  u32 group_sum, size;
};

// One warp of each block has one.
class Placer {
 public:
  // A block draws one ticket more than it uses. The counter wraps after two launches, which tells
  // them apart.
  DEVICE Placer(Ledger* ledger, u32 tiles) : ledger(ledger), tiles(tiles) {}

  DEVICE u32 draw_ticket() const { return lane() == 0 ? atomicInc(&ledger->ticket, 2 * tickets() - 1) : 0; }

  DEVICE u32 tile_of(u32 drawn) {
    const u32 ticket = from_lane(drawn, 0);
    half = ticket >= tickets();
    return ticket - half * tickets();
  }

  DEVICE void publish(u32 tile, u32 words) const {
    if (lane() > 0) return;
    atomicAdd(group_sums(half) + tile / GROUP_TILES, ONE_TILE + words);
    store_for_other_blocks(sizes(half) + tile, words);
    sizes(1 - half)[tile] = 0;
    if (tile % GROUP_TILES == 0) group_sums(1 - half)[tile / GROUP_TILES] = 0;
  }

  // Reads only what `tile` needs: entries that other blocks are still writing are slow to read.
  DEVICE LedgerView look_before(u32 tile) const {
    LedgerView view{GROUP_TILES * ONE_TILE, 0};
    if (counted + lane() < tile / GROUP_TILES)
      view.group_sum = load_from_other_blocks(group_sums(half) + counted + lane());
    if (lane() < tile % GROUP_TILES)
      view.size = load_from_other_blocks(sizes(half) + tile / GROUP_TILES * GROUP_TILES + lane());
    return view;
  }

  // Whether the view settles where `tile` starts, in words from the end of the index. Tiles must be
  // asked for in order.
  DEVICE bool find_start(u32 tile, const LedgerView& view, u64& start) {
    if (any_lane(view.group_sum / ONE_TILE < GROUP_TILES)) return false;
    total += warp_sum(view.group_sum % ONE_TILE);
    counted = min(counted + 32, tile / GROUP_TILES);
    start = total + warp_sum(view.size);
    return counted == tile / GROUP_TILES && all_lanes(view.size > 0 || lane() >= tile % GROUP_TILES);
  }

 private:
  static constexpr u32 ONE_TILE = 1 << 24;  // a group's sum counts its tiles above their words

  Ledger* ledger;
  u32 tiles, half = 0, counted = 0;
  u64 total = 0;  // words in the first `counted` groups

  DEVICE u32 tickets() const { return tiles + gridDim.x; }
  DEVICE u32 groups() const { return (tiles + GROUP_TILES - 1) / GROUP_TILES; }
  DEVICE u32* sizes(u32 half) const {
    return reinterpret_cast<u32*>(ledger + 1) + half * groups() * GROUP_TILES;
  }
  DEVICE u32* group_sums(u32 half) const { return sizes(2) + half * groups(); }
};

// --- The queue of packed tiles that a block has yet to write out. Each lane holds one entry.

struct WaitingTile {
  u32 number, words;
  TileKind kind;
  u32 pool_start;
};

class WaitingTiles {
 public:
  u32 count = 0;

  DEVICE void push(const WaitingTile& tile, u32 pool_words) {
    if (lane() == count++) own = tile;
    head = tile.pool_start + pool_words;
  }

  DEVICE WaitingTile oldest() const {
    return {from_lane(own.number, 0), from_lane(own.words, 0), TileKind(from_lane(u32(own.kind), 0)),
            from_lane(own.pool_start, 0)};
  }

  DEVICE void pop() {
    const auto next = [](u32 value) { return from_lane(value, (lane() + 1) % 32); };
    own = {next(own.number), next(own.words), TileKind(next(own.kind)), next(own.pool_start)};
    --count;
  }

  DEVICE PoolRoom room() const {
    const u32 tail = from_lane(own.pool_start, 0);
    if (count == 0) return {0, POOL_WORDS, 0};
    if (head <= tail) return {head, tail - head, 0};
    return {head, POOL_WORDS - head, tail};
  }

 private:
  WaitingTile own = {};
  u32 head = 0;
};

// --- One warp copies a finished tile to the stream.

// Calls write(i, read(i)) for i from `first` to `count`, with Batch reads in flight before each write.
template <int Batch, class Read, class Write>
DEVICE void copy_in_batches(int first, u32 count, Read read, Write write) {
#pragma unroll 1
  for (first += lane(); first < int(count); first += 32 * Batch) {
    decltype(read(0)) batch[Batch] = {};
#pragma unroll
    for (int i = 0; i < Batch; ++i)
      if (u32(first + 32 * i) < count) batch[i] = read(first + 32 * i);
#pragma unroll
    for (int i = 0; i < Batch; ++i)
      if (u32(first + 32 * i) < count) write(first + 32 * i, batch[i]);
  }
}

// Starts before the first word, so that each store of the warp covers one aligned line of the stream.
DEVICE void copy_words(const u32* from, u32 count, u32* to) {
  copy_in_batches<8>(
      -int(u64(to) / 4 % 32), count, [&](int i) { return from[i]; }, [&](int i, u32 word) { to[i] = word; });
  __syncwarp();
}

DEVICE void write_raw_tile(const Real* array, const Shape& shape, const Window& whole, u32 tile, u32* out) {
#pragma unroll 1
  for (u32 position = 0; position < SHEETS; ++position) {
    const auto extent = extent_of<Sheets>(locate_sheet<Real, Sheets>(shape, tile, position), array, whole);
    // Exact for ranks and lengths up to 2^10.
    const u32 reciprocal = (1u << 20) / max(extent.length, 1u) + 1, gap = shape.width - extent.length;
    copy_in_batches<8>(
        0, extent.values(), [&](u32 rank) { return extent.origin[(rank * reciprocal >> 20) * gap + rank]; },
        [&](int rank, Real value) { store_value(out + rank * int(VALUE_WORDS<Real>), value); });
    out += extent.values() * VALUE_WORDS<Real>;
  }
}

// --- The manager itself.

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
