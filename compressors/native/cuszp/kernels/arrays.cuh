// What one launch of the encoder works on. Blocks draw tickets, each of which stands for a tile's number
// in the ledger; these say whose tile that is.
#pragma once
#include "format.cuh"

constexpr u32 GROUP_TILES = 32;  // the ledger also sums the sizes of so many tiles

struct OneArray {
  const Bits* values;
  IndexEntry* payload;
  u64* payload_bytes;
  u32 tiles;

  DEVICE u32 all_tiles() const { return tiles; }
  DEVICE u32 groups() const { return (tiles + GROUP_TILES - 1) / GROUP_TILES; }
  DEVICE u32 number_of(u32 ticket) const { return ticket; }
  DEVICE bool has(u32 number) const { return number < tiles; }
  DEVICE u32 tile_of(u32 number) const { return number; }
  DEVICE u32 first_group_of(u32) const { return 0; }
  DEVICE const Bits* values_of(u32) const { return values; }
  DEVICE IndexEntry* payload_of(u32) const { return payload; }
  DEVICE u64& payload_bytes_of(u32) const { return *payload_bytes; }
};

// Arrays of one shape, anywhere in memory. Each has whole groups of the ledger to itself, so the prefix scan
// starts afresh with it: a number is an array's, shifted, plus a tile's.
struct ManyArrays {
  const Bits* const* values;
  u8* buffer;
  u64* payload_bytes;
  u64 slot_bytes;
  u32 count, tiles, shift;

  DEVICE u32 all_tiles() const { return count * tiles; }
  DEVICE u32 groups() const { return (count << shift) / GROUP_TILES; }
  DEVICE u32 number_of(u32 ticket) const { return min(ticket / tiles, count) << shift | ticket % tiles; }
  DEVICE bool has(u32 number) const { return number >> shift < count; }
  DEVICE u32 tile_of(u32 number) const { return number & ((1u << shift) - 1); }
  DEVICE u32 first_group_of(u32 number) const { return (number - tile_of(number)) / GROUP_TILES; }
  DEVICE const Bits* values_of(u32 number) const { return values[min(number >> shift, count - 1)]; }
  DEVICE IndexEntry* payload_of(u32 number) const {
    return reinterpret_cast<IndexEntry*>(buffer + (number >> shift) * slot_bytes);
  }
  DEVICE u64& payload_bytes_of(u32 number) const { return payload_bytes[number >> shift]; }
};

#if BATCHED
using Arrays = ManyArrays;
#else
using Arrays = OneArray;
#endif
