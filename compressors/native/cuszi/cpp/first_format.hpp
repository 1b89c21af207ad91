// Reads the payloads of release 0.1, which has the same predictors behind another entropy coder. See
// ../first_format.py. Its chunks cut across today's bricks, so one thread reads them all.
#pragma once
#include "lorenzo.hpp"
#include "spline.hpp"
#include "unpack.hpp"

namespace gpress::TARGET::cuszi::first_format {

constexpr i64 BUNDLE_CHUNKS = 32, CHUNK_BRICKS = 16, BRICK_ROWS = 16, MAX_ANCHORS = 16;

// From the top bit of each word. Beyond the words there are zeros.
class Reader {
 public:
  Reader(const u8* words, i64 bytes) : words_(words), count_(bytes / 4) {}

  u64 position = 0;

  INLINE u32 peek() const { return (word(position / 32) << 32 | word(position / 32 + 1)) << position % 32 >> 32; }
  INLINE int zeros() const { return 32 - bit_length(peek()); }

  INLINE u32 take(int length) {
    const u32 value = u64{peek()} << length >> 32;
    position += length;
    return value;
  }

  // From a limit on, an exponential Golomb code goes on where the zeros stop.
  INLINE u64 take_golomb(int low_length = 0) {
    constexpr int UNARY_LIMIT = 16;
    u64 high = std::min(zeros(), UNARY_LIMIT);
    position += high + (high < UNARY_LIMIT);
    if (high == UNARY_LIMIT) {
      const int exponent = zeros();
      require(exponent < 32);
      position += exponent;
      high += take(exponent + 1) - 1;
    }
    return high << low_length | take(low_length);
  }

 private:
  INLINE u64 word(u64 index) const { return index < count_ ? load<u32>(words_ + 4 * index) : 0; }

  const u8* words_;
  u64 count_;
};

// How a pass's points are cut. Rows run along x, and a line is wrapped into rows of one brick's width.
struct Chunks {
  i64 first;
  bool is_line;
  Triple size;
  int row_shift;
  i64 columns, bricks_down, column_bricks;

  static Chunks of(i64 first, const Triple& points, bool is_line) {
    const Triple size = is_line ? Triple{1, divide_up(points[X], ROW_SLOTS), ROW_SLOTS} : points;
    const int shift = size[Z] <= 1 ? 4 : size[Z] == 2 ? 3 : static_cast<int>(std::clamp<i64>(size[Y] - 1, 0, 2));
    const i64 down = divide_up(size[Y], i64{1} << shift), layers = divide_up(size[Z], BRICK_ROWS >> shift);
    return {first, is_line, size, shift, divide_up(size[X], ROW_SLOTS), down, size[X] ? down * layers : 0};
  }

  i64 end() const {
    return first + (column_bricks < CHUNK_BRICKS ? divide_up(columns * column_bricks, CHUNK_BRICKS)
                                                 : columns * divide_up(column_bricks, CHUNK_BRICKS));
  }

  Triple corner_of(i64 chunk, i64 brick) const {
    const bool is_short = column_bricks < CHUNK_BRICKS;
    const i64 own = chunk - first, number = own * CHUNK_BRICKS + brick;
    const i64 column = is_short ? number / column_bricks : own % columns;
    const i64 in_column = is_short ? number % column_bricks : own / columns * CHUNK_BRICKS + brick;
    require(column < columns && in_column < column_bricks);
    return {in_column / bricks_down * (BRICK_ROWS >> row_shift), in_column % bricks_down << row_shift,
            column * ROW_SLOTS};
  }
};

// Where the slots of an old brick lie among today's, as 64 times the brick plus the slot.
class Slots {
 public:
  Slots(const Chunks& cut, const Grid& grid, const Triple& corner) {
    const auto offset = [&grid](int axis, i64 point) {
      const i64 brick = point >> __builtin_ctzll(grid.sides[axis]), within = point & (grid.sides[axis] - 1);
      return BRICK_SLOTS * brick * grid.brick_strides[axis] + within * grid.slot_strides[axis];
    };
    for (i64 x = 0; x < ROW_SLOTS; ++x) across_[x] = offset(X, corner[X] + x);
    for (i64 row = 0; row < BRICK_ROWS; ++row) {
      const i64 z = corner[Z] + (row >> cut.row_shift), y = corner[Y] + (row & ((1 << cut.row_shift) - 1));
      rows_[row] =
          BRICK_SLOTS * grid.first_brick + (cut.is_line ? offset(X, ROW_SLOTS * y) : offset(Z, z) + offset(Y, y));
      if (z >= cut.size[Z] || y >= cut.size[Y]) continue;
      const auto first_of_row = [row](i64 count) {
        return low_bits(static_cast<int>(std::min(count, ROW_SLOTS))) << ROW_SLOTS * row;
      };
      coded |= first_of_row(cut.size[X] - corner[X]);
      inside |= first_of_row(grid.points[X] - (cut.is_line ? ROW_SLOTS * y : corner[X]));
    }
  }

  u64 coded = 0, inside = 0;  // a line's last row is filled up with slots that have no point

  INLINE std::pair<i64, i64> find(u64 slot) const {
    require(inside >> slot & 1);
    const i64 place = rows_[slot / ROW_SLOTS] + across_[slot % ROW_SLOTS];
    return {place >> 6, place & (BRICK_SLOTS - 1)};
  }

 private:
  i64 rows_[BRICK_ROWS]{}, across_[ROW_SLOTS]{};
};

class Unpacker {
 public:
  Unpacker(const Grids& grids, const std::vector<Chunks>& cuts, i64 value_bytes, SymbolStore& store)
      : grids_(grids),
        cuts_(cuts),
        value_bytes_(value_bytes),
        exact_values_(count_bricks(grids) * BRICK_SLOTS * value_bytes + 4),
        symbols_(store.symbols(exact_values_.get())) {}

  Symbols symbols() const { return symbols_; }

  void unpack_bundle(const u8* start, i64 length, i64 bundle) {
    if (!length) return;
    Reader reader(start, length);
    const u32 present = reader.take(BUNDLE_CHUNKS);
    const auto width = static_cast<int>(reader.take(5));
    u64 lengths[BUNDLE_CHUNKS], total = 0;
    for (int chunk = 0; chunk < BUNDLE_CHUNKS; ++chunk)
      total += lengths[chunk] = reader.take(present >> chunk & 1 ? width : 0);
    require(divide_up<u64>(reader.position + total, 32) * 4 == static_cast<u64>(length));
    for (i64 chunk = 0; chunk < BUNDLE_CHUNKS; reader.position += lengths[chunk++])
      if (lengths[chunk]) unpack_chunk(reader, reader.position + lengths[chunk], bundle * BUNDLE_CHUNKS + chunk);
  }

 private:
  static constexpr u32 EMPTY = 0, DENSE = 5, LAST_MODE = DENSE + 31, EXACT_MARK = 5;

  void unpack_chunk(Reader reader, u64 end, i64 chunk) {
    const auto holds_it = [chunk](const Chunks& cut) { return cut.first <= chunk && chunk < cut.end(); };
    const auto cut = std::find_if(cuts_.begin(), cuts_.end(), holds_it);
    require(cut != cuts_.end());
    const Grid& grid = grids_[cut - cuts_.begin()];
    for (u32 brick = 0, mode = EMPTY; brick < CHUNK_BRICKS && reader.position < end; ++brick) {
      const Triple corner = cut->corner_of(chunk, brick);
      u64 change = reader.take_golomb();
      const bool has_exact = change == EXACT_MARK;
      if (has_exact) change = reader.take_golomb();
      require(change < 256);
      require((mode += unzigzag<u32>(change - (change > EXACT_MARK))) <= LAST_MODE);
      if (mode == EMPTY && !has_exact) continue;
      const Slots slots(*cut, grid, corner);
      const auto put = [&](u64 slot, u32 code) {
        if (!code) return;
        const auto [number, own] = slots.find(slot);
        // A spline's codes were added to the predictions.
        symbols_.set_code(number, own, grid.origin > 0 ? zigzag(-unzigzag(code)) : code);
      };
      if (mode >= DENSE)
        for (u64 rest = slots.coded; rest; rest &= rest - 1)
          put(__builtin_ctzll(rest), reader.take_golomb(static_cast<int>(mode - DENSE)));
      else if (mode != EMPTY) take_sparse(reader, static_cast<int>(DENSE - mode), put);
      if (has_exact) reader = take_exact(reader, slots);
    }
    require(reader.position == end);
  }

  // Zeros that reach beyond the brick end it.
  template <class Put>
  static INLINE void take_sparse(Reader& reader, int low_length, const Put& put) {
    for (u64 slot = 0;; ++slot) {
      const u64 zeros = reader.zeros(), fill = (BRICK_SLOTS - slot + low_bits(low_length)) >> low_length;
      reader.position += std::min(zeros + 1, fill);
      if (zeros >= fill) return;
      slot += zeros << low_length | reader.take(low_length);
      require(slot < BRICK_SLOTS);
      put(slot, reader.take_golomb() + 1);
    }
  }

  Reader take_exact(Reader reader, const Slots& slots) {
    const bool is_whole = reader.take(1), are_alike = reader.take(1);
    u64 exact = is_whole ? slots.coded : 0;
    for (int slot = 0; !is_whole && slot < BRICK_SLOTS; ++slot) exact |= u64{reader.take(1)} << slot;
    u32 value[2] = {};
    for (u64 rest = exact; rest; rest &= rest - 1) {
      for (i64 word = 0; word < value_bytes_ / 4 && (!are_alike || rest == exact); ++word)
        value[word] = reader.take(32);
      const auto [brick, slot] = slots.find(__builtin_ctzll(rest));
      const u64 first_byte = brick * BRICK_SLOTS * value_bytes_;
      const u64 earlier = symbols_.has_outliers(brick) ? symbols_.outliers(brick).slots : 0;
      symbols_.set_outliers(brick, {earlier | u64{1} << slot, ALL_SLOTS, 8 * first_byte});
      std::memcpy(exact_values_.get() + first_byte + slot * value_bytes_, value, value_bytes_);
    }
    return reader;
  }

  const Grids& grids_;
  const std::vector<Chunks>& cuts_;
  i64 value_bytes_;
  Scratch<u8> exact_values_;
  Symbols symbols_;
};

// The passes come in levels, each of which doubles every axis.
struct Levels {
  Passes passes;
  std::vector<Chunks> cuts;
  i64 chunks = 0;

  // Each pass has as many chunks as the order of axes that needs most.
  void read(const Triple& shape, i64 level, const u8* choices) {
    constexpr int ORDERS[][3] = {{Z, Y, X}, {Z, X, Y}, {Y, Z, X}, {Y, X, Z}, {X, Z, Y}, {X, Y, Z}}, STENCILS = 4;
    const int rank = shape[Z] > 1 ? 3 : shape[Y] > 1 ? 2 : 1, orders = rank == 3 ? 6 : rank, chosen = choices[0];
    const u8* stencils = choices + 1;
    require(chosen < orders && *std::max_element(stencils, stencils + 3) < STENCILS);
    const Triple lengths = extents(shape, {level, level, level});
    for (int step = 3 - rank; step < 3; ++step) {
      const i64 first = chunks;
      for (int order = 0; order < orders; ++order) {
        const int axis = ORDERS[order][step];
        Triple points = lengths;
        points[axis] /= 2;
        for (int later = step + 1; later < 3; ++later)
          points[ORDERS[order][later]] = halved(lengths[ORDERS[order][later]], 1);
        const Chunks cut = Chunks::of(first, points, is_line(shape));
        chunks = std::max(chunks, cut.end());
        if (order != chosen || lengths[axis] == 1) continue;
        passes.push_back({axis, stencils[axis], static_cast<int>(std::min<i64>(level, TIGHTENINGS - 1))});
        cuts.push_back(cut);
      }
    }
  }
};

template <class Real>
Steps<Real> steps_of(double bound) {
  const Quantiser<Real> plain = choose_steps<Real>(bound);
  const Real never_coarse = std::numeric_limits<Real>::infinity();
  return {plain.step, plain.inverse_step, plain.limit, never_coarse, 1, plain.step * MAX_CODE<Real>};
}

// Reads the index and the bundles, and has `predict` turn their symbols into values.
inline void unpack(const u8* start, i64 bytes, const Grids& grids, const Levels& levels, i64 value_bytes,
                   const std::function<void(Symbols)>& predict) {
  const i64 bundles = std::max<i64>(divide_up(levels.chunks, BUNDLE_CHUNKS), 1);
  require(bytes >= 4 * bundles);
  const Index index{start + 4 * bundles, start};
  index.check(bundles, bytes - 4 * bundles);
  SymbolStore symbol_store(grids);
  Unpacker unpacker(grids, levels.cuts, value_bytes, symbol_store);
  for (i64 bundle = 0; bundle < bundles; ++bundle)
    unpacker.unpack_bundle(index.body + index.start_of(bundle), index.length_of(bundle), bundle);
  predict(unpacker.symbols());
}

template <class Real>
void decode(const Job& job, const u8* payload, i64 bytes, Real* out, const Workers& workers) {
  require(job.method != GPRESS_CUSZI_AUTO && !(job.switches & GPRESS_KEEP_SIGN));
  const Triple shape = fold(job, true);
  if (job.method == GPRESS_CUSZI_LORENZO) {
    const Lorenzo<Real> lorenzo(shape, job.bound);
    const Chunks cut = Chunks::of(0, shape, is_line(shape));
    unpack(payload, bytes, lorenzo.grids, {{}, {cut}, cut.end()}, sizeof(Real),
           [&](Symbols symbols) { lorenzo.decode(symbols, out, workers); });
    return lorenzo.turned.undo(out, workers);
  }
  i64 count = 1;
  while (product(extents(shape, {count, count, count})) > MAX_ANCHORS) ++count;
  const i64 choices = product(extents(shape, {count, count, count})) * i64{sizeof(Real)}, index = choices + 4 * count;
  require(bytes > index);
  Levels levels;
  for (i64 number = 0; number < count; ++number) levels.read(shape, count - 1 - number, payload + choices + 4 * number);
  count_halvings(levels.passes);
  const Spline<Real> spline{shape, levels.passes, tighten(job.bound, steps_of<Real>), false};
  unpack(payload + index, bytes - index, spline.grids, levels, sizeof(Real),
         [&](Symbols symbols) { spline.decode(payload, symbols, out, workers); });
  spline.turned.undo(out, workers);
}

}  // namespace gpress::TARGET::cuszi::first_format
