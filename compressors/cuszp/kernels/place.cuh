// Finds where a tile starts in the stream, which is the sum of the sizes of all earlier tiles.
//
// Blocks are persistent and draw tiles in order. Each publishes its tiles' sizes in a ledger and
// keeps its own running total, so it adds only the sizes since its previous tile, and no total
// passes from block to block. A tile is placed one round after it was packed; by then the earlier
// sizes are nearly always there. A block waits only for tiles below all that it still has to
// publish, and every tile that was drawn belongs to a running block, so none waits for ever.
#pragma once
#include "bits.cuh"
#include "memory.cuh"

// Zeroed once, when it is allocated. Every launch must use the same grid.
struct Ledger {
  u64 stream_bytes;
  u32 ticket, padding;
  u32 sizes[4];  // one per tile, rounded up to a multiple of four: words << 1 | the launch's mark
};

class Placer {
 public:
  // A block draws two tickets more than it uses. The counter wraps after two launches, which tells
  // them apart and spares clearing the ledger.
  DEVICE Placer(Ledger* ledger, u32 tiles) : ledger(ledger), tickets(tiles + 2 * gridDim.x) {}

  // For one thread of the block.
  DEVICE u32 draw_ticket() const { return atomicInc(&ledger->ticket, 2 * tickets - 1); }

  DEVICE u32 tile_of(u32 ticket) {
    mark = ticket < tickets;
    return mark ? ticket : ticket - tickets;
  }

  DEVICE void publish(u32 tile, u32 words) const {
    store_for_other_blocks(ledger->sizes + tile, words << 1 | mark);
  }

  // Starts this thread's first read of the ledger early, so that other work covers its latency.
  DEVICE Vector<u32, 4> peek(u32 tile) const {
    return first_entry() < tile ? load_from_other_blocks(ledger->sizes + first_entry()) : unpublished();
  }

  // This warp's share of the sizes between the block's last placed tile and `tile`.
  DEVICE u64 sum_up_to(u32 tile, Vector<u32, 4> entries) {
    u32 sum = 0;
    for (u32 first = first_entry(); first < tile; first += 4 * blockDim.x) {
      while (!add_if_published(entries, first, tile, sum))
        entries = load_from_other_blocks(ledger->sizes + first);
      entries = unpublished();
    }
    counted = tile;
    return (u64(warp_sum(sum >> 16)) << 16) + warp_sum(sum & 0xffff);
  }

 private:
  Ledger* ledger;
  u32 tickets, mark = 0, counted = 0;

  DEVICE u32 first_entry() const { return counted / 4 * 4 + 4 * threadIdx.x; }
  DEVICE Vector<u32, 4> unpublished() const { return {{~mark, ~mark, ~mark, ~mark}}; }

  DEVICE bool add_if_published(const Vector<u32, 4>& entries, u32 first, u32 tile, u32& sum) const {
    u32 words = 0, missing = 0;
#pragma unroll
    for (u32 i = 0; i < 4; ++i) {
      if (first + i - counted >= tile - counted) continue;
      missing |= entries.at[i] ^ mark;
      words += entries.at[i] >> 1;
    }
    if (missing & 1) return false;
    sum += words;
    return true;
  }
};
