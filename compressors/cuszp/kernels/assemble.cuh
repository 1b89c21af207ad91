// Joins the sheets that the warps of a block have measured into a tile, and writes it to the stream.
#pragma once
#include "transfer.cuh"

// What each warp tells the others about its sheet.
template <class T>
struct alignas(16) SheetSummary {
  u32 sizes;  // values << 16 | coded words
  u32 flat;   // every value decodes to `level`
  T level;
};

// A warp's part of a tile, kept while the tile waits for its place.
struct alignas(16) TilePart {
  u32 tile;
  TileKind kind;
  u16 tile_words, offset, words;
  SheetEntry entry;
};

template <class T>
DEVICE TilePart plan_tile(const SheetSummary<T>* summaries, u32 tile, u32 position, SheetEntry entry) {
  const SheetSummary<T> sheet = summaries[lane() % TILE_SHEETS<T>];
  const u32 total = warp_sum(lane() < TILE_SHEETS<T> ? sheet.sizes : 0);
  const u32 before = warp_sum(lane() < position ? sheet.sizes : 0);
  const u32 coded_words = DIRECTORY_WORDS<T> + (total & 0xffff);
  const u32 raw_words = (total >> 16) * VALUE_WORDS<T>;

  if (all_lanes(sheet.sizes == 0 || (sheet.flat && same_bits(sheet.level, summaries[0].level))))
    return {tile, CONSTANT, VALUE_WORDS<T>, 0, u16(position == 0 ? VALUE_WORDS<T> : 0), entry};
  if (any_lane((sheet.sizes & 0xffff) > MAX_SHEET_WORDS) || coded_words >= raw_words)
    return {tile, RAW, u16(raw_words), u16((before >> 16) * VALUE_WORDS<T>), 0, entry};
  return {tile, CODED, u16(coded_words), u16(DIRECTORY_WORDS<T> + (before & 0xffff)),
          u16(entry.words()), entry};
}

// `start` is the tile's place in words from the end of the index.
template <class L, class T>
DEVICE void write_part(const TilePart& part, u32 position, const u32* staged, u64 start,
                       const T* array, const Shape& shape, const Window& whole, IndexEntry* index) {
  u32* tile = reinterpret_cast<u32*>(index + shape.tiles) + start;
  u32* out = tile + part.offset;
  if (threadIdx.x == 0) index[part.tile] = IndexEntry::of(part.kind, start + part.tile_words);
  if (part.kind == CODED && lane() == 0) reinterpret_cast<SheetEntry*>(tile)[position] = part.entry;
#pragma unroll 1
  for (u32 word = lane(); word < part.words; word += 32) out[word] = staged[word];
  if (part.kind == RAW) {
    const Sheet sheet = locate_sheet<T, L>(shape, part.tile, position);
    for_each_raw_value<L>(extent_of<L>(sheet, array, whole), shape.width, [&](u32 rank, const T* value) {
      store_value(out + rank * VALUE_WORDS<T>, __ldg(value));
    });
  }
}
