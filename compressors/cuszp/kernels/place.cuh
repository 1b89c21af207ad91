// Finds where a tile starts in the stream, which is the sum of the sizes of all earlier tiles.
//
// Blocks are persistent and draw tiles in order. Each publishes its tiles' sizes in a ledger and
// keeps its own running total, so it adds only the sizes since its previous tile, and no total
// passes from block to block. A tile is placed one round after it was packed; by then the earlier
// sizes are nearly always there. A block waits only for tiles below all that it still has to
// publish, and every tile that was drawn belongs to a running block, so none waits for ever.
#pragma once
#include "memory.cuh"

// Zeroed once, when it is allocated. Every launch must use the same grid.
struct Ledger {
  u64 stream_bytes;
  u32 ticket;
  u32 sizes[1];  // one per tile: its words << 1 | the launch's mark
};

// One warp of each block has one.
class Placer {
 public:
  // A block draws one ticket more than it uses. The counter wraps after two launches, which tells
  // them apart and spares clearing the ledger.
  DEVICE Placer(Ledger* ledger, u32 tiles) : ledger(ledger), tickets(tiles + gridDim.x) {}

  DEVICE u32 draw_tile() {
    const u32 ticket = from_lane(lane() == 0 ? atomicInc(&ledger->ticket, 2 * tickets - 1) : 0, 0);
    mark = ticket < tickets;
    return mark ? ticket : ticket - tickets;
  }

  DEVICE void publish(u32 tile, u32 words) const {
    if (lane() == 0) store_for_other_blocks(ledger->sizes + tile, words << 1 | mark);
  }

  // In words from the end of the index. Tiles must be asked for in order.
  DEVICE u64 start_of(u32 tile) {
    while (counted < tile) {
      const u32 count = min(tile - counted, 32 * READS_IN_FLIGHT);
      if (add_if_published(count)) counted += count;
      else __nanosleep(200);
    }
    return total;
  }

 private:
  static constexpr u32 READS_IN_FLIGHT = 16;
  Ledger* ledger;
  u32 tickets, mark = 0, counted = 0;
  u64 total = 0;  // of the first `counted` tiles

  DEVICE bool add_if_published(u32 count) {
    const u32* sizes = ledger->sizes + counted + lane();
    u32 words = 0, missing = 0;
#pragma unroll
    for (u32 i = 0; i < READS_IN_FLIGHT; ++i) {
      const u32 entry = 32 * i + lane() < count ? load_from_other_blocks(sizes + 32 * i) : mark;
      missing |= entry ^ mark;
      words += entry >> 1;
    }
    if (any_lane(missing & 1)) return false;
    total += warp_sum(words);
    return true;
  }
};
