// One warp copies a finished tile to the stream.
#pragma once
#include "transfer.cuh"
#include "variant.cuh"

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
