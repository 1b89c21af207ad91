// The decoder: one block per tile, in which each warp unpacks one sheet. Whatever the stream holds,
// it reads only the stream and writes only the window.
#include "modes.cuh"

// --- The decoder's last step: the block adds its sheets up along z, turns codes into values and stores
// them. A thread keeps to the same places in every sheet, so the sums stay in its registers.

struct DecodedTile {
  // Covers a raw sheet, and all that a damaged one can make its warp read.
  static constexpr u32 WORDS = sizeof(Real) == 4 ? (Mode::read_words + 31) / 32 * 32 : 2 * SHEET_CAPACITY;

  u32 sheets[SHEETS][WORDS];  // each first as it is in the stream, then as codes
  Extent<Real> extents[SHEETS];
};

struct Reconstruction {
  const DecodedTile& tile;
  const Quantiser<Real>& quantiser;
  u32 pitch;
  u32 adding_sheets;  // one bit for each that was predicted from the sheet behind

  DEVICE void store() const {
    const Extent<Real> extent = tile.extents[lane() % SHEETS], first = tile.extents[0];
    const bool alike = all_lanes(extent.rows == first.rows && extent.length == first.length);
    if (all_lanes(allows_wide_access<Sheets>(extent, pitch)))
      alike ? store_by<WIDE<Real>, true>() : store_by<WIDE<Real>, false>();
    else if constexpr (Sheets::width >= 64)
      alike ? store_rotated<true>() : store_rotated<false>();
    else
      alike ? store_by<1, true>() : store_by<1, false>();
  }

  // Where all sheets have the same size, a place is tested once and not in each.
  template <int Count, bool Alike>
  DEVICE void store_by() const {
    using Step = Access<Sheets, SHEET_THREADS, Count>;
#pragma unroll
    for (int turn = 0; turn < Step::turns; ++turn) {
      const Step step(threadIdx.x, turn);
      if (Alike && !step.is_inside(tile.extents[0])) continue;
      Vector<u32, Count> codes = {};
#pragma unroll
      for (int sheet = 0; sheet < SHEETS; ++sheet) {
        const Vector<Real, Count> values = advance(sheet, step.place, codes);
        const Extent<Real> extent = tile.extents[sheet];
        if (Alike || step.is_inside(extent))
          store_streaming(known_global(extent.origin) + (step.row * pitch + step.column), values);
      }
    }
  }

  // A write to part of a 32-byte sector is several times slower than one to all of it. Here a warp
  // holds 64 successive values and stores the aligned 32 among them together, so that only the two
  // ends are partial.
  template <bool Alike>
  DEVICE void store_rotated() const {
    constexpr u32 BYTES = sizeof(Real);
    const Extent<Real> first = tile.extents[0];
#pragma unroll 1
    for (u32 place = threadIdx.x / 32 * 64 + lane(); place < SHEET_CAPACITY; place += 2 * SHEET_THREADS) {
      const u32 row = place / Sheets::width, offset = row * pitch + place % Sheets::width;
      if (Alike && row >= first.rows) break;
      Vector<u32, 1> left_codes = {}, right_codes = {};
#pragma unroll
      for (int sheet = 0; sheet < SHEETS; ++sheet) {
        const Real left = advance(sheet, place, left_codes).at[0];
        const Real right = advance(sheet, place + 32, right_codes).at[0];
        const Extent<Real> extent = tile.extents[sheet];
        const u32 end = row * pitch + (Alike ? first.length : row < extent.rows ? extent.length : 0);
        Real* origin = known_global(extent.origin);
        const bool before_boundary = (u32(u64(origin)) + offset * BYTES) % (32 * BYTES) > lane() * BYTES;
        const u32 in_middle = before_boundary ? offset + 32 : offset,
                  at_ends = before_boundary ? offset : offset + 32;
        if (in_middle < end) store_streaming<1>(origin + in_middle, {before_boundary ? right : left});
        if (at_ends < end) store_streaming<1>(origin + at_ends, {before_boundary ? left : right});
      }
    }
  }

  template <int Count>
  DEVICE Vector<Real, Count> advance(int sheet, u32 place, Vector<u32, Count>& codes) const {
    const Vector<u32, Count> own = vector_at<Count>(tile.sheets[sheet] + place);
    const u32 adds = Sheets::stacked ? adding_sheets >> sheet & 1 : 0;
    Vector<Real, Count> values;
#pragma unroll
    for (int i = 0; i < Count; ++i) {
      codes.at[i] = codes.at[i] * adds + own.at[i];
      values.at[i] = quantiser.value(codes.at[i]);
    }
    return values;
  }
};

// --- Finding a tile in the stream, and decoding it by its kind.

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

    if (!any_lane(listed.has_outliers())) return;
    __syncthreads();
    const Extent<Real> extent = decoded.extents[position];
    if (entry.has_outliers())
      restore_outliers<Sheets>(words + entry.words(), entry.words(), slots_inside<Sheets>(extent),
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
