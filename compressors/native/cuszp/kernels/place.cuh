// Finds where a tile starts in the stream, which is the sum of the sizes of all earlier tiles.
//
// Blocks are persistent and draw tiles in order. Each enters its tiles' sizes in a ledger, singly and
// summed over groups of 32, and keeps its own running total of whole groups. So placing a tile takes
// two reads, and no total passes from block to block. A block waits only for tiles below all that it
// still has to publish, and every tile that was drawn belongs to a running block, so none waits for ever.
#pragma once
#include "memory.cuh"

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
