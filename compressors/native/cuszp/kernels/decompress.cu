// The decoder: one block per tile, in which each warp unpacks one sheet. Whatever the stream holds,
// it reads only the stream and writes only the window.
#include "reconstruct.cuh"

extern "C" __device__ const u32 shared_bytes = sizeof(DecodedTile);

struct Stream {
  const IndexEntry* __restrict__ index;
  u64 body_words;
  u32 tiles;
  u32* damaged;

  // How many tiles ahead a block asks for the stream, so that later blocks find it in the L2 cache. Long
  // tiles would be gone again before they are needed.
  DEVICE u32 prefetch_distance() const { return body_words < u64(tiles) * 2048 ? 512 : 256; }

  // For a tile that cannot be decoded at all. Damage within a sheet only gives wrong values.
  DEVICE void report_damage() const { *damaged = 1; }
};

// The words of one tile. A damaged index gives an empty one.
struct TileWords {
  const u32* words;
  u32 size;
  TileLabel label;

  DEVICE TileWords(const Stream& stream, u32 tile) {
    const u64 start = tile ? stream.index[tile - 1].end() : 0, end = stream.index[tile].end();
    words = reinterpret_cast<const u32*>(stream.index + stream.tiles) + start;
    size = start <= end && end <= stream.body_words ? u16(end - start) : 0;
    label = stream.index[tile].label();
  }
  DEVICE void prefetch() const {
#pragma unroll 1
    for (u32 word = 32 * lane(); word < size; word += 32 * 32) prefetch_to_l2(words + word);
  }
};

struct TileDecoder {
  const Stream& stream;
  Bits* array;
  const Shape& shape;
  const Window& window;
  const Chosen& quantiser;
  const u32 number, position = warp();

  DEVICE void run() const {
    const TileWords tile(stream, number);
    if (tile.label.kind() == CODED) return decode_coded(tile);
    prefetch_later_tile();
    if (tile.label.kind() == RAW) decode_raw(tile);
    else if (tile.label.kind() == CONSTANT) decode_constant(tile);
    else stream.report_damage();
  }

  DEVICE Sheet sheet_at(u32 position) const { return locate_sheet<Real, Sheets>(shape, number, position); }

  // The part of a sheet that is to be stored: nothing, if it lies outside the window.
  DEVICE Extent<Bits> extent_to_store(Sheet sheet) const {
    if (!sheet.lies_in(window)) sheet.rows = 0;
    return extent_of<Sheets>(sheet, array, window);
  }

  DEVICE void prefetch_later_tile() const {
    if (position != SHEETS - 1 || gridDim.x != stream.tiles) return;
    const u32 later = number + stream.prefetch_distance();
    if (later < stream.tiles) TileWords(stream, later).prefetch();
  }

  DEVICE void decode_constant(const TileWords& tile) const {
    if (tile.size < VALUE_WORDS) return stream.report_damage();
    const Bits level = load_value(tile.words);
    for_each_value<Sheets>(extent_to_store(sheet_at(position)), window.width,
                           [&](u32, Bits* value) { store_streaming<1>(value, {level}); });
  }

  DEVICE void decode_raw(const TileWords& tile) const {
    const Sheet sheet = sheet_at(position);
    const u32 before = warp_sum(lane() < position ? sheet_at(lane()).values() : 0);
    if ((before + sheet.values()) * VALUE_WORDS > tile.size) return stream.report_damage();
    // Through shared memory, so that all the reads are in flight at once.
    const u32* words = start_reading(tile.words + before * VALUE_WORDS, sheet.values() * VALUE_WORDS,
                                     shared_memory<DecodedTile>().sheets[position]);
    finish_copies();
    for_each_value<Sheets>(extent_to_store(sheet), window.width, [&](u32 rank, Bits* value) {
      store_streaming<1>(value, {load_value(words + rank * VALUE_WORDS)});
    });
  }

  DEVICE void decode_coded(const TileWords& tile) const {
    if (tile.size < DIRECTORY_WORDS) return stream.report_damage();
    const SheetEntry listed = reinterpret_cast<const SheetEntry*>(tile.words)[lane() % SHEETS];
    const u32 length = listed.words(tile.label.traits(lane() % SHEETS));
    if (DIRECTORY_WORDS + warp_sum(lane() < SHEETS ? length : 0) > tile.size) return stream.report_damage();
    const u32* words = tile.words + DIRECTORY_WORDS + warp_sum(lane() < position ? length : 0);
    const SheetEntry entry{u16(from_lane(u32(listed.bits), position))};
    const u32 traits = tile.label.traits(position), count = entry.words(traits);

    DecodedTile& decoded = shared_memory<DecodedTile>();
    u32* sheet = decoded.sheets[position];
    const u32* in = start_reading(words, count, sheet);
    // Three warps do the tile's chores while their words are on the way.
    if (threadIdx.x < SHEETS) decoded.extents[lane()] = extent_to_store(sheet_at(lane()));
    if (position == 1 && tile.label.bits) quantiser.load_tables();
    prefetch_later_tile();
    finish_copies();

    const bool detailed = Chosen::keeps_signs_apart || tile.label.bits || any_lane(listed.has_outliers());
    const StoredExtension extension(in, count, traits);
    if (detailed) note_details(extension, entry, traits, in + count, decoded.details[position]);
    Mode::unpack(in + extension.words, count - extension.words, entry.coder_flags(), sheet);
    if (extension.header.planes()) {
      Patch lows;
      extension.read_lows(words, lows);  // from the stream, since the codes have taken their place
      replace_patch<Sheets>(sheet + SHEET_CAPACITY, lows);
    }
    __syncthreads();

    const u32 needs = detailed ? decoded.details[lane() % SHEETS].needs : 0;
    if (!any_lane(needs))
      return Reconstruction<false>(decoded, quantiser, window.width, listed.coder_flags(), 0).store();
    Reconstruction<true>(decoded, quantiser, window.width, listed.coder_flags(), needs).store();
    if (!any_lane(needs & LITERALS)) return;
    __syncthreads();
    const Extent<Bits> extent = decoded.extents[position];
    if (entry.has_outliers())
      StoredOutliers(words + count, count)
          .restore_literals(slots_inside<Sheets>(extent), known_global(extent.origin), window.width);
  }

  static DEVICE void note_details(const StoredExtension& extension, SheetEntry entry, u32 traits, const u32* end,
                                  SheetDetails& details) {
    const ExtensionHeader header = extension.header;
    u32 needs = header.has_zeros() * ZEROS | (header.has_least() || header.shift()) * FRAME;
    if (Chosen::keeps_signs_apart) details.signs[lane()] = extension.signs;
    else if (traits & BEYOND_PLAIN) needs |= TABLES;
    if (header.has_zeros()) details.zeros[lane()] = extension.zeros;
    if (needs & FRAME && lane() == 0) details.frame = extension.frame();
    if (entry.has_outliers()) {
      const StoredOutliers outliers(end, entry.words(traits));
      details.fills[lane()] = outliers.fills();
      if (lane() == 0) details.fill = outliers.fill();
      needs |= FILLS | outliers.has_literals() * LITERALS;
    }
    if (lane() == 0) details.needs = needs;
  }
};

#define DECODER extern "C" __global__ void __launch_bounds__(SHEET_THREADS, IS_DOUBLE ? 6 : 4)

#if BATCHED
// Decodes all the tiles of one array after another. No payload is shorter than its index.
DECODER decompress(const IndexEntry* const* payloads, const u64* payload_bytes, Bits* const* arrays, u32* damaged,
                   const __grid_constant__ Shape shape, const __grid_constant__ Window window,
                   const __grid_constant__ Chosen quantiser) {
  const u32 array = blockIdx.x / shape.tiles, tile = blockIdx.x % shape.tiles;
  const u64 body_words = (payload_bytes[array] - shape.tiles * sizeof(IndexEntry)) / 4;
  const Stream stream{known_global(payloads[array]), body_words, shape.tiles, damaged};
  TileDecoder{stream, known_global(arrays[array]), shape, window, quantiser, tile}.run();
}
#else
// Decodes the tiles listed in `chosen`, or all of them if it is null.
DECODER decompress(const IndexEntry* index, u64 body_words, const u32* chosen, Bits* array, u32* damaged,
                   const __grid_constant__ Shape shape, const __grid_constant__ Window window,
                   const __grid_constant__ Chosen quantiser) {
  const Stream stream{index, body_words, shape.tiles, damaged};
  TileDecoder{stream, array, shape, window, quantiser, chosen ? chosen[blockIdx.x] : blockIdx.x}.run();
}
#endif
