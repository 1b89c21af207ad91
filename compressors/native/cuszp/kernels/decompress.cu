// The decoder: one block per tile, in which each warp unpacks one sheet. Whatever the stream holds,
// it reads only the stream and writes only the window.
#include "exceptions.cuh"
#include "reconstruct.cuh"

extern "C" __device__ const u32 shared_bytes = sizeof(DecodedTile);

// How many tiles ahead a block asks for the stream, so that later blocks find it in the L2 cache.
constexpr u32 PREFETCH_DISTANCE = 256;

struct Stream {
  const IndexEntry* __restrict__ index;
  u64 body_words;
  u32 tiles;
  u32* damaged;

  // For a tile that cannot be decoded at all. Damage within a sheet only gives wrong values.
  DEVICE void report_damage() const { *damaged = 1; }
};

// The words of one tile. A damaged index gives an empty one.
struct TileWords {
  const u32* words;
  u32 size;
  TileKind kind;

  DEVICE TileWords(const Stream& stream, u32 tile) {
    const u64 start = tile ? stream.index[tile - 1].end() : 0, end = stream.index[tile].end();
    words = reinterpret_cast<const u32*>(stream.index + stream.tiles) + start;
    size = start <= end && end <= stream.body_words ? u16(end - start) : 0;
    kind = stream.index[tile].kind();
  }
  DEVICE void prefetch() const {
#pragma unroll 1
    for (u32 word = 32 * lane(); word < size; word += 32 * 32) prefetch_to_l2(words + word);
  }
};

struct TileDecoder {
  const Stream& stream;
  Real* array;
  const Shape& shape;
  const Window& window;
  const Quantiser<Real>& quantiser;
  const u32 number, position = warp();

  DEVICE void run() const {
    const TileWords tile(stream, number);
    if (tile.kind == CODED) return decode_coded(tile);
    prefetch_later_tile();
    if (tile.kind == RAW) decode_raw(tile);
    else if (tile.kind == CONSTANT) decode_constant(tile);
    else stream.report_damage();
  }

  DEVICE Sheet sheet_at(u32 position) const { return locate_sheet<Real, Sheets>(shape, number, position); }

  // The part of a sheet that is to be stored: nothing, if it lies outside the window.
  DEVICE Extent<Real> extent_to_store(Sheet sheet) const {
    if (!sheet.lies_in(window)) sheet.rows = 0;
    return extent_of<Sheets>(sheet, array, window);
  }

  DEVICE void prefetch_later_tile() const {
    if (position == SHEETS - 1 && gridDim.x == stream.tiles && number + PREFETCH_DISTANCE < stream.tiles)
      TileWords(stream, number + PREFETCH_DISTANCE).prefetch();
  }

  DEVICE void decode_constant(const TileWords& tile) const {
    if (tile.size < VALUE_WORDS<Real>) return stream.report_damage();
    const Real level = load_value<Real>(tile.words);
    for_each_value<Sheets>(extent_to_store(sheet_at(position)), window.width,
                           [&](u32, Real* value) { store_streaming<1>(value, {level}); });
  }

  DEVICE void decode_raw(const TileWords& tile) const {
    const Sheet sheet = sheet_at(position);
    const u32 before = warp_sum(lane() < position ? sheet_at(lane()).values() : 0);
    if ((before + sheet.values()) * VALUE_WORDS<Real> > tile.size) return stream.report_damage();
    // Through shared memory, so that all the reads are in flight at once.
    u32* words = shared_memory<DecodedTile>().sheets[position];
    start_reading(tile.words + before * VALUE_WORDS<Real>, sheet.values() * VALUE_WORDS<Real>, words);
    finish_copies();
    for_each_value<Sheets>(extent_to_store(sheet), window.width, [&](u32 rank, Real* value) {
      store_streaming<1>(value, {load_value<Real>(words + rank * VALUE_WORDS<Real>)});
    });
  }

  DEVICE void decode_coded(const TileWords& tile) const {
    if (tile.size < DIRECTORY_WORDS<Real>) return stream.report_damage();
    const SheetEntry listed = reinterpret_cast<const SheetEntry*>(tile.words)[lane() % SHEETS];
    if (DIRECTORY_WORDS<Real> + warp_sum(lane() < SHEETS ? listed.words() : 0) > tile.size)
      return stream.report_damage();
    const u32* words = tile.words + DIRECTORY_WORDS<Real> + warp_sum(lane() < position ? listed.words() : 0);
    const SheetEntry entry{u16(from_lane(u32(listed.bits), position))};

    DecodedTile& decoded = shared_memory<DecodedTile>();
    u32* sheet = decoded.sheets[position];
    start_reading(words, entry.words(), sheet);
    // Two warps do the tile's chores while their words are on the way.
    if (threadIdx.x < SHEETS) decoded.extents[lane()] = extent_to_store(sheet_at(lane()));
    prefetch_later_tile();
    finish_copies();

    Mode::unpack(sheet, entry.words(), entry.coder_flags());
    __syncthreads();
    const u32 adding_sheets = lanes_where(Mode::adds_sheet_behind(listed.coder_flags()));
    Reconstruction{decoded, quantiser, window.width, adding_sheets}.store();

    if (!any_lane(listed.has_exceptions())) return;
    __syncthreads();
    const Extent<Real> extent = decoded.extents[position];
    if (entry.has_exceptions())
      restore_exceptions<Sheets>(words + entry.words(), entry.words(), slots_inside<Sheets>(extent),
                                 known_global(extent.origin), window.width);
  }
};

// Decodes the tiles listed in `chosen`, or all of them if it is null.
extern "C" __global__ void __launch_bounds__(SHEET_THREADS, sizeof(Real) == 4 ? 4 : 6)
decompress(const IndexEntry* index, u64 body_words, const u32* chosen, Real* array, u32* damaged,
           const __grid_constant__ Shape shape, const __grid_constant__ Window window,
           const __grid_constant__ Quantiser<Real> quantiser) {
  const Stream stream{index, body_words, shape.tiles, damaged};
  TileDecoder{stream, array, shape, window, quantiser, chosen ? chosen[blockIdx.x] : blockIdx.x}.run();
}
