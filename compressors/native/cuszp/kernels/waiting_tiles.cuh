// The queue of packed tiles that a block has yet to write out. Each lane holds one entry.
#pragma once
#include "handover.cuh"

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
