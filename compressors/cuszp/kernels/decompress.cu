// The decoder: each warp unpacks one sheet of a tile, then the block adds the sheets up along z
// and stores them. Whatever the stream holds, it reads only the stream and writes only the window.
#include "exceptions.cuh"
#include "transfer.cuh"
#include "variant.cuh"

struct DecoderMemory {
  // Each sheet first as it is in the stream, then as codes. The length covers all that a damaged
  // sheet can make its warp read.
  u32 sheets[WARPS][(Mode::read_words + 31) / 32 * 32];
  Extent<Real> extents[WARPS];
};

extern "C" __device__ const u32 shared_bytes = sizeof(DecoderMemory);

// The words of one tile. A damaged index gives an empty one.
struct Tile {
  const u32* words;
  u32 size;
  TileKind kind;

  DEVICE Tile(const IndexEntry* index, u64 body_words, u32 tiles, u32 tile) {
    const u64 start = tile ? index[tile - 1].end() : 0, end = index[tile].end();
    const bool sound = start <= end && end <= body_words;
    words = reinterpret_cast<const u32*>(index + tiles) + start;
    size = sound ? min(end - start, u64(SHEET_CAPACITY * 8)) : 0;
    kind = index[tile].kind();
  }
  DEVICE void prefetch() const {
    if (32 * threadIdx.x < size) prefetch_to_l2(words + 32 * threadIdx.x);
  }
};

// Stores every sheet of the tile. `next` gets a sheet, a place in it and the thread's running codes.
template <int Count, class Next>
DEVICE void store_tile_by(const Extent<Real>* extents, u32 pitch, Next next) {
  using Step = Access<Sheets, THREADS, Count>;
  Vector<u32, Count> codes[Step::turns] = {};
#pragma unroll
  for (int sheet = 0; sheet < WARPS; ++sheet) {
    const Extent<Real> extent = extents[sheet];
#pragma unroll
    for (int turn = 0; turn < Step::turns; ++turn) {
      const Step step(threadIdx.x, turn);
      const Vector<Real, Count> values = next(sheet, step.place, codes[turn]);
      if (step.is_inside(extent)) vector_at<Count>(extent.origin + (step.row * pitch + step.column)) = values;
    }
  }
}

template <class Next>
DEVICE void store_tile(const Extent<Real>* extents, u32 pitch, Next next) {
  const bool wide = all_lanes(allows_wide_access<Sheets>(extents[lane() % WARPS], pitch));
  if (wide) store_tile_by<WIDE<Real>>(extents, pitch, next);
  else store_tile_by<1>(extents, pitch, next);
}

struct Repeat {
  Real value;

  template <int Count>
  DEVICE Vector<Real, Count> operator()(int, u32, Vector<u32, Count>&) const {
    Vector<Real, Count> values;
#pragma unroll
    for (int i = 0; i < Count; ++i) values.at[i] = value;
    return values;
  }
};

struct Reconstruct {
  const DecoderMemory& shared;
  const Quantiser<Real>& quantiser;
  u32 adding_sheets;  // those predicted from the sheet behind

  template <int Count>
  DEVICE Vector<Real, Count> operator()(int sheet, u32 place, Vector<u32, Count>& codes) const {
    const Vector<u32, Count> own = vector_at<Count>(shared.sheets[sheet] + place);
    Vector<Real, Count> values;
#pragma unroll
    for (int i = 0; i < Count; ++i) {
      codes.at[i] = codes.at[i] * (adding_sheets >> sheet & 1) + own.at[i];
      values.at[i] = quantiser.value(codes.at[i]);
    }
    return values;
  }
};

DEVICE void decode_raw(const Tile& tile, u32 number, u32 position, const Shape& shape,
                       const Extent<Real>& extent, u32 pitch) {
  const u32 values = locate_sheet<Real, Sheets>(shape, number, lane() % WARPS).values();
  const u32 before = warp_sum(lane() < position ? values : 0);
  if ((before + from_lane(values, position)) * VALUE_WORDS<Real> > tile.size) return;
  for_each_raw_value<Sheets>(extent, pitch, [&](u32 rank, Real* value) {
    *value = load_value<Real>(tile.words + (before + rank) * VALUE_WORDS<Real>);
  });
}

DEVICE void unpack_sheet(const u32* words, SheetEntry entry, u32* sheet) {
#pragma unroll 1
  for (u32 word = lane(); word < entry.words(); word += 32) start_copy<1>(sheet + word, words + word, true);
  finish_copies();
  Patch codes;
  Mode::unpack(sheet, entry.words(), entry.coder_flags(), codes);
  __syncwarp();
  write_patch<Sheets>(sheet, codes);
}

// How many tiles ahead a block asks for the stream, so that later blocks find it in the L2 cache.
constexpr u32 PREFETCH_DISTANCE = 1024;

// Decodes the tiles listed in `chosen`, or all of them if it is null.
extern "C" __global__ void __launch_bounds__(THREADS, sizeof(Real) == 4 ? 4 : 8)
decompress(const IndexEntry* __restrict__ stream, u64 body_words, const u32* chosen, Real* array,
           const __grid_constant__ Shape shape, const __grid_constant__ Window window,
           const __grid_constant__ Quantiser<Real> quantiser) {
  DecoderMemory& shared = shared_memory<DecoderMemory>();
  const u32 number = chosen ? chosen[blockIdx.x] : blockIdx.x, position = warp();
  const Tile tile(stream, body_words, shape.tiles, number);
  if (!chosen && position == 0 && number + PREFETCH_DISTANCE < shape.tiles)
    Tile(stream, body_words, shape.tiles, number + PREFETCH_DISTANCE).prefetch();

  Sheet sheet = locate_sheet<Real, Sheets>(shape, number, position);
  if (!sheet.lies_in(window)) sheet.rows = 0;
  const Extent<Real> extent = extent_of<Sheets>(sheet, array, window);
  if (lane() == 0) shared.extents[position] = extent;

  if (tile.kind == RAW) return decode_raw(tile, number, position, shape, extent, window.width);
  if (tile.kind == CONSTANT && tile.size >= VALUE_WORDS<Real>) {
    __syncthreads();
    return store_tile(shared.extents, window.width, Repeat{load_value<Real>(tile.words)});
  }
  if (tile.size < DIRECTORY_WORDS<Real>) return;

  const SheetEntry listed = reinterpret_cast<const SheetEntry*>(tile.words)[lane() % WARPS];
  if (DIRECTORY_WORDS<Real> + warp_sum(lane() < WARPS ? listed.words() : 0) > tile.size) return;
  const u32* words = tile.words + DIRECTORY_WORDS<Real> + warp_sum(lane() < position ? listed.words() : 0);
  const SheetEntry entry{u16(from_lane(u32(listed.bits), position))};

  unpack_sheet(words, entry, shared.sheets[position]);
  __syncthreads();
  store_tile(shared.extents, window.width,
             Reconstruct{shared, quantiser, lanes_where(Mode::adds_sheet_behind(listed.coder_flags()))});

  if (!any_lane(listed.has_exceptions())) return;
  __syncthreads();
  if (entry.has_exceptions())
    restore_exceptions<Sheets>(words + entry.words(), entry.words(), slots_inside<Sheets>(sheet),
                               shared.extents[position].origin, window.width);
}
