// The encoder's manager warp does all that is done once per tile. That keeps the bookkeeping, and
// every wait on other blocks, out of the warps that work on values.
#pragma once
#include "arrays.cuh"
#include "modes.cuh"

// --- What passes between the encoder's sheet warps and the warp that manages their tiles.
//
//   manager   locate tile n+1 | write out an older tile  | publish the size of n
//   sheets    quantise tile n | predict, size, fetch n+1 | pack n into the pool
//                     next is located            tile is measured
//
// Packed tiles wait in a pool in shared memory until the sizes of all earlier tiles are known. It
// holds several, so a block runs on while others lag behind it. The manager writes out short tiles
// itself. A long one would take it too long, so it stays until its room is needed, and is then handed
// to the sheets' warps.

// Every warp passes these barriers in the same order. The names say what is true after each.
DEVICE void until_codes_are_shared() { block_barrier(); }  // in stacked layouts only
DEVICE void until_next_is_located() { block_barrier(); }
DEVICE void until_tile_is_measured() { block_barrier(); }
DEVICE void until_tile_is_placed() { block_barrier(); }   // if the pool is too full, or the tile is raw
DEVICE void until_tile_is_written() { block_barrier(); }  // after a handout

// The pool holds at least the longest coded tile. On Hopper it takes what three blocks leave of the L1 cache,
// and so holds two tiles from a ratio of 1.6 on. Wide sheets serve unaligned rows, which need that cache, as do
// the spills of float64.
#if __CUDA_ARCH__ == 900
constexpr bool HAS_LARGE_POOL = Sheets::width < 64 && !IS_DOUBLE;
#else
constexpr bool HAS_LARGE_POOL = false;
#endif
constexpr u32 POOL_WORDS = HAS_LARGE_POOL ? 10500 : DIRECTORY_WORDS + SHEETS * MAX_SHEET_WORDS;
constexpr u32 SHORT_TILE_WORDS = 1920;

// As a sheet's words, it makes the tile longer than its values.
constexpr u32 TOO_LONG = SHEETS * SHEET_CAPACITY * VALUE_WORDS;

struct alignas(16) SheetSummary {
  u32 words;
  SheetEntry entry;
  bool flat;  // every value decodes to `level`
  u8 traits;
  Bits level;
};

// The pool is a ring of whole tiles: one that does not fit after the newest goes to the start.
struct PoolRoom {
  u32 head, at_head, at_start;

  DEVICE bool holds(u32 words) const { return words <= max(at_head, at_start); }
  // Long tiles take the two ends in turn, so that one which is longer than the last need not wait for both.
  DEVICE u32 start_for(u32 words) const {
    if (words > at_head) return 0;
    return words > POOL_WORDS / 3 ? head + at_head - words : head;
  }
};

// A tile that is to move from the pool to the stream, unless it has no words, and the room after that.
struct alignas(16) Handout {
  PoolRoom room;
  u32 words;
  u32* target;
  u32 pool_start;

  template <int Threads>
  DEVICE void write(const u32* pool, u32 thread) const {
    constexpr int BATCH = Threads == 32 ? 8 : 4;
    const u32* from = pool + pool_start;
    u32* to = known_global(target);
    // After the first few words, each store of a warp covers one aligned line of the stream.
    const u32 head = min(u32(-u64(to)) / 4 % 32, words);
    if (thread < head) to[thread] = from[thread];
    from += head + thread, to += head + thread;
    int left = words - head - thread;
    u32 batch[BATCH];
#pragma unroll 1
    for (; left > Threads * (BATCH - 1); left -= Threads * BATCH, from += Threads * BATCH, to += Threads * BATCH) {
#pragma unroll
      for (int i = 0; i < BATCH; ++i) batch[i] = from[Threads * i];
#pragma unroll
      for (int i = 0; i < BATCH; ++i) to[Threads * i] = batch[i];
    }
    if (left <= 0) return;
    // Reading under the same condition as writing would leave one read in flight at a time.
#pragma unroll
    for (int i = 0; i < BATCH - 1; ++i) batch[i] = from[min(Threads * i, left - 1)];
#pragma unroll
    for (int i = 0; i < BATCH - 1; ++i)
      if (Threads * i < left) to[Threads * i] = batch[i];
  }
};

struct TileSlot {
  Extent<const Bits> extents[SHEETS];
  SheetSummary summaries[SHEETS];
  Handout handout;  // the first for this tile
  u32 exists, following;  // one bit per sheet that has the sheet behind it in the tile
  u32 raw_words;

  // Of the pool, for the sheets before `position`.
  DEVICE u32 words_before(u32 position) const {
    return DIRECTORY_WORDS + warp_sum(lane() < position ? summaries[lane() % SHEETS].words : 0);
  }

  DEVICE bool is_constant() const {
    const SheetSummary& sheet = summaries[lane() % SHEETS];
    return all_lanes(!extents[lane() % SHEETS].values() || (sheet.flat && sheet.level == summaries[0].level));
  }
};

// Tiles n to n+2 can be in use at once.
struct TileRing {
  TileSlot slots[4];
  Handout handout;  // any further one
  u32* raw_start;   // a raw tile bypasses the pool, which is too small for it

  DEVICE TileSlot& operator[](u32 round) { return slots[round % 4]; }
};

// --- A single-pass prefix scan of the tiles' sizes gives each its start in the stream.
//
// Blocks are persistent and draw tiles in order. Each enters its tiles' sizes in a ledger, singly and
// summed over groups of 32, and keeps its own running total of whole groups. So placing a tile takes
// two reads, and no total passes from block to block. A block waits only for tiles below all that it
// still has to publish, and every tile that was drawn belongs to a running block, so none waits for ever.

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
  DEVICE Placer(Ledger* ledger, const Arrays& arrays) : ledger(ledger), arrays(arrays) {}

  DEVICE u32 draw_ticket() const { return lane() == 0 ? atomicInc(&ledger->ticket, 2 * tickets() - 1) : 0; }

  DEVICE u32 tile_of(u32 drawn) {
    const u32 ticket = from_lane(drawn, 0);
    half = ticket >= tickets();
    return arrays.number_of(ticket - half * tickets());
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
    const u32 first = max(counted, arrays.first_group_of(tile));
    if (first + lane() < tile / GROUP_TILES)
      view.group_sum = load_from_other_blocks(group_sums(half) + first + lane());
    if (lane() < tile % GROUP_TILES)
      view.size = load_from_other_blocks(sizes(half) + tile / GROUP_TILES * GROUP_TILES + lane());
    return view;
  }

  // Whether the view settles where `tile` starts, in words from the end of the index. Tiles must be
  // asked for in order.
  DEVICE bool find_start(u32 tile, const LedgerView& view, u64& start) {
    if (any_lane(view.group_sum / ONE_TILE < GROUP_TILES)) return false;
    if (counted < arrays.first_group_of(tile)) counted = arrays.first_group_of(tile), total = 0;
    total += warp_sum(view.group_sum % ONE_TILE);
    counted = min(counted + 32, tile / GROUP_TILES);
    start = total + warp_sum(view.size);
    return counted == tile / GROUP_TILES && all_lanes(view.size > 0 || lane() >= tile % GROUP_TILES);
  }

 private:
  static constexpr u32 ONE_TILE = 1 << 24;  // a group's sum counts its tiles above their words

  Ledger* ledger;
  const Arrays& arrays;
  u32 half = 0, counted = 0;
  u64 total = 0;  // words of the current array in the first `counted` groups

  DEVICE u32 tickets() const { return arrays.all_tiles() + gridDim.x; }
  DEVICE u32 groups() const { return arrays.groups(); }
  DEVICE u32* sizes(u32 half) const {
    return reinterpret_cast<u32*>(ledger + 1) + half * groups() * GROUP_TILES;
  }
  DEVICE u32* group_sums(u32 half) const { return sizes(2) + half * groups(); }
};

// --- The queue of packed tiles that a block has yet to write out. Each lane holds one entry.

struct WaitingTile {
  u32 number, words;
  TileLabel label;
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
    return {from_lane(own.number, 0), from_lane(own.words, 0), {from_lane(own.label.bits, 0)},
            from_lane(own.pool_start, 0)};
  }

  DEVICE void pop() {
    const auto next = [](u32 value) { return from_lane(value, (lane() + 1) % 32); };
    own = {next(own.number), next(own.words), {next(own.label.bits)}, next(own.pool_start)};
    --count;
  }

  DEVICE PoolRoom room() const {
    const u32 tail = from_lane(own.pool_start, 0);
    if (count == 0) return {0, POOL_WORDS, 0};
    if (count == MAX_WAITING) return {};
    if (head <= tail) return {head, tail - head, 0};
    return {head, POOL_WORDS - head, tail};
  }

 private:
  // A longer queue hides more of other blocks' delays, but takes longer to empty at the end.
  static constexpr u32 MAX_WAITING = 4;

  WaitingTile own = {};
  u32 head = 0;
};

// --- The manager itself.

class TileManager {
 public:
  DEVICE TileManager(const Arrays& arrays, Ledger* ledger, const Shape& shape, const Window& whole, u32* pool,
                     TileRing& ring)
      : arrays(arrays), shape(shape), whole(whole), pool(pool), ring(ring), placer(ledger, arrays) {}

  DEVICE void run() {
    u32 tile = locate(placer.draw_ticket(), ring[0]), round = 0;
    until_tile_is_measured();
    for (; arrays.has(tile); ++round) {
      // Loads queue up behind the sheets' fetches, so these go out together and before those.
      const u32 ticket = placer.draw_ticket();
      const WaitingTile oldest = waiting.oldest();
      const bool is_short = waiting.count > 0 && oldest.words <= SHORT_TILE_WORDS;
      const LedgerView view = is_short ? placer.look_before(oldest.number) : LedgerView{};
      if constexpr (Sheets::stacked) until_codes_are_shared();
      const u32 next_tile = locate(ticket, ring[round + 1]);
      until_next_is_located();

      if (is_short) take_oldest_if_placed(view).write<32>(pool, lane());
      const Handout handout = offer(last_pool_words, ring[round].handout);
      until_tile_is_measured();
      accept(tile, ring[round], handout);
      tile = next_tile;
    }
    // While the last tile is being packed. This block has nothing left to publish, so it may wait.
    while (waiting.count > 1 && waiting.oldest().words <= SHORT_TILE_WORDS) {
      take_oldest_if_placed(placer.look_before(waiting.oldest().number)).write<32>(pool, lane());
      __syncwarp();
    }
    Handout handout;
    do handout = offer(POOL_WORDS, ring[round].handout);
    while (!handout.words && waiting.count);
    until_tile_is_measured();
    make_room(POOL_WORDS, handout);
  }

 private:
  const Arrays& arrays;
  const Shape& shape;
  const Window& whole;
  u32* pool;
  TileRing& ring;
  Placer placer;
  WaitingTiles waiting;
  u32 last_pool_words = 0;

  DEVICE u32 locate(u32 ticket, TileSlot& slot) {
    const u32 tile = placer.tile_of(ticket);
    const Sheet sheet = locate_sheet<Real, Sheets>(shape, arrays.tile_of(tile), lane() % SHEETS);
    const u32 following = lanes_where(sheet.follows);
    const Extent<const Bits> extent = extent_of<Sheets>(sheet, arrays.values_of(tile), whole);
    if (lane() < SHEETS) slot.extents[lane()] = extent;
    if (Sheets::width >= 64 && shape.width % WIDE<Real>) prefetch_rows(extent);
    const u32 raw_words = warp_sum(lane() < SHEETS ? extent.values() : 0) * VALUE_WORDS;
    if (lane() == 0) slot.exists = arrays.has(tile), slot.following = following, slot.raw_words = raw_words;
    return tile;
  }

  // Unaligned rows are fetched through the L1 cache, which has too few lines to wait on DRAM for a tile.
  DEVICE void prefetch_rows(const Extent<const Bits>& extent) const {
#pragma unroll 1
    for (u32 row = lane() / SHEETS; row < extent.rows; row += 32 / SHEETS) {
#pragma unroll
      for (u32 column = 0; column < Sheets::width; column += 128 / sizeof(Real))
        if (column < extent.length) prefetch_to_l2(extent.origin + row * shape.width + column);
    }
  }

  // Settles a measured tile's kind and size, and writes its first words to the pool.
  DEVICE void accept(u32 number, const TileSlot& slot, const Handout& handout) {
    const SheetSummary sheet = slot.summaries[lane() % SHEETS];
    const u32 coded_words = slot.words_before(SHEETS);
    const bool constant = slot.is_constant(), raw = !constant && coded_words >= slot.raw_words;
    const bool exists = lane() < SHEETS && slot.extents[lane()].values();
    const u32 traits = warp_sum(exists ? (sheet.traits % LARGE | sheet.words / 1024 * LONG) << TRAIT_BITS * lane() : 0);
    WaitingTile tile{number, coded_words, TileLabel::of(CODED, traits)};
    if (constant) tile.label = TileLabel::of(CONSTANT), tile.words = VALUE_WORDS;
    if (raw) tile.label = TileLabel::of(RAW), tile.words = slot.raw_words;
    placer.publish(number, tile.words);

    const PoolRoom room = make_room(raw ? POOL_WORDS : coded_words, handout);
    if (raw) {
      u64 start;
      while (!placer.find_start(number, placer.look_before(number), start)) {}
      if (u32* target = enter(tile, start); lane() == 0) ring.raw_start = target;
      return until_tile_is_placed();
    }
    u32* words = pool + (tile.pool_start = room.start_for(coded_words));
    if (constant && lane() == 0) store_value(words, sheet.level);
    if (!constant && lane() < SHEETS) reinterpret_cast<SheetEntry*>(words)[lane()] = sheet.entry;
    waiting.push(tile, last_pool_words = coded_words);
  }

  // The sheets' warps follow this loop in their own make_room.
  DEVICE PoolRoom make_room(u32 words, Handout handout) {
    for (;; until_tile_is_placed()) {
      if (handout.words) until_tile_is_written();
      if (handout.room.holds(words)) return handout.room;
      do handout = offer(words, ring.handout);
      while (!handout.words);
    }
  }

  // Posts the oldest tile, if so many words need its room and it has been placed. This never waits: a
  // block that is late with its own sizes holds up all the others.
  DEVICE Handout offer(u32 words, Handout& post) {
    Handout handout = {};
    if (!waiting.room().holds(words)) handout = take_oldest_if_placed(placer.look_before(waiting.oldest().number));
    handout.room = waiting.room();
    if (lane() == 0) post = handout;
    return handout;
  }

  DEVICE Handout take_oldest_if_placed(const LedgerView& view) {
    const WaitingTile tile = waiting.oldest();
    u64 start;
    if (!placer.find_start(tile.number, view, start)) return {};
    waiting.pop();
    return {{}, tile.words, enter(tile, start), tile.pool_start};
  }

  // Writes a tile's index entry, and returns where its words belong.
  DEVICE u32* enter(const WaitingTile& tile, u64 start) const {
    const u64 end = start + tile.words;
    IndexEntry* index = arrays.payload_of(tile.number);
    if (lane() == 0) {
      index[arrays.tile_of(tile.number)] = IndexEntry::of(tile.label, end);
      if (arrays.tile_of(tile.number) == shape.tiles - 1)
        arrays.payload_bytes_of(tile.number) = shape.tiles * sizeof(IndexEntry) + 4 * end;
    }
    return reinterpret_cast<u32*>(index + shape.tiles) + start;
  }
};
