// The codes of a row of bricks along x. Predictors see them as rows of the array, and the entropy coder in the
// order of slots; this transposes between the two within the first cache.
#pragma once
#include "lanes.hpp"
#include "symbols.hpp"

namespace gpress::TARGET::cuszi {

// A word is four symbols along the grid's axis. A line is the words at one height and depth, from left to right.
// A brick has 1, 4 or 16 words from each of its 16, 4 or 1 lines.
class Tile {
 public:
  static constexpr i64 MAX_BRICKS = 64, MAX_CODES = MAX_BRICKS * BRICK_SLOTS, MAX_WIDTH = 1024, MAX_ROWS = 64;

  static Triple sides_for(const Grid& grid) {
    return {grid.sides[Z], grid.sides[Y], std::min(MAX_BRICKS * grid.sides[X], MAX_WIDTH)};
  }

  // The corner is a multiple of the sides.
  void move_to(const Grid& grid, const Triple& corner) {
    const Triple sides = sides_for(grid);
    grid_ = &grid;
    width_ = sides[X];
    first_brick_ = grid.first_brick;
    for (int each : {Z, Y, X}) {
      size_[each] = std::min(sides[each], grid.points[each] - corner[each]);
      first_brick_ += (corner[each] >> __builtin_ctzll(grid.sides[each])) * grid.brick_strides[each];
    }
    bricks_ = halved(size_[X], __builtin_ctzll(grid.sides[X]));
    row_strides_ = grid.axis == Z ? Triple{width_, sides[Z] * width_, 1} : Triple{sides[Y] * width_, width_, 1};
    marked_ = written_ = 0;
    from_line_ = grid.axis == X ? grid.sides[X] / ROW_SLOTS : grid.sides[X];
    lines_ = BRICK_WORDS >> __builtin_ctzll(from_line_);
    brick_stride_ = grid.brick_strides[X];
    next_tile_ =
        corner[X] + width_ < grid.points[X] ? bricks_ * brick_stride_ : grid.brick_strides[grid.bricks[Y] > 1 ? Y : Z];
  }

  const Triple& size() const { return size_; }

  // Whole vectors may be read and written at its end.
  u32* row(i64 z, i64 y) { return codes_ + z * row_strides_[Z] + y * row_strides_[Y]; }

  // --- For the encoder, which calls these in this order, and writes zeros beyond the end of a row.

  void clear_padding() {
    if (size_[Z] * size_[Y] * size_[X] == bricks_ * BRICK_SLOTS) return;
    for (i64 z = 0; z < grid_->sides[Z]; ++z)
      for (i64 y = 0; y < grid_->sides[Y]; ++y) {
        const i64 first = z < size_[Z] && y < size_[Y] ? size_[X] & -WORDS : 0;
        for (i64 x = first; x < bricks_ * grid_->sides[X]; x += WORDS) store(row(z, y) + x, Words{});
      }
  }

  // `lanes` has a bit for each point from x on.
  void mark_exact(i64 z, i64 y, i64 x, u64 lanes) {
    for (; lanes; lanes &= lanes - 1) {
      const i64 own = x + __builtin_ctzll(lanes), brick = own >> __builtin_ctzll(grid_->sides[X]);
      if (!(marked_ >> brick & 1)) outliers_[brick] = {};
      marked_ |= u64{1} << brick;
      outliers_[brick].slots |= u64{1} << dot({z, y, own & (grid_->sides[X] - 1)}, grid_->slot_strides);
    }
  }

  // `any` is all the codes, ORed. Returns the number of exact values.
  i64 write(Symbols symbols, u32 any) {
    const int planes = Symbols::planes_for(any);
    if (planes > Symbols::FOLDED_PLANES && grid_->points[grid_->axis] < NARROW) write_bricks(symbols);
    else write_planes(symbols, planes);
    i64 exact_values = 0;
    for (u64 rest = marked_; rest; rest &= rest - 1) {
      const Outliers& outliers = outliers_[__builtin_ctzll(rest)];
      symbols.set_outliers(number_of(__builtin_ctzll(rest)), outliers);
      exact_values += count_ones(outliers.slots);
    }
    return exact_values;
  }

  // --- For the decoder.

  // Returns false, and leaves the rows alone, if all the codes are zero.
  bool read(Symbols symbols) {
    int planes = 0;
    bool has_outliers = false;
    for (i64 brick = 0; brick < bricks_; ++brick) {
      planes = std::max(planes, symbols.planes(number_of(brick)));
      has_outliers |= symbols.has_outliers(number_of(brick));
    }
    exact_values_ = symbols.exact_values();
    for (i64 brick = 0; has_outliers && brick < bricks_; ++brick) {
      if (!symbols.has_outliers(number_of(brick))) continue;
      marked_ |= u64{1} << brick;
      outliers_[brick] = symbols.outliers(number_of(brick));
    }
    for (int byte = planes - 1; byte >= 0; --byte) {
      read_plane(symbols, byte);
      with_pattern([&](auto lines, auto run) { bricks_to_lines<lines, run>(); });
      if (byte == planes - 1) lines_to_rows<false>();
      else lines_to_rows<true>();
    }
    return planes > 0;
  }

  bool has_exact() const { return marked_; }

  template <class Real>
  void restore_exact(i64 z, i64 y, Real* values, i64 stride) const {
    const u64 in_row = (grid_->slots_within(Z, 1) & grid_->slots_within(Y, 1)) << dot({z, y, 0}, grid_->slot_strides);
    for (u64 rest = marked_; rest; rest &= rest - 1) {
      const int brick = __builtin_ctzll(rest);
      for (u64 slots = outliers_[brick].slots & in_row; slots; slots &= slots - 1) {
        const int slot = __builtin_ctzll(slots);
        values[(brick * grid_->sides[X] + grid_->offset_of(slot, X)) * stride] =
            outliers_[brick].value<Real>(exact_values_, slot);
      }
    }
  }

 private:
  using Words = Vector<u32>;
  static constexpr i64 WORDS = PER_VECTOR<u32>, BRICK_WORDS = BRICK_SLOTS / ROW_SLOTS, PARTS = BRICK_WORDS / WORDS;
  static constexpr i64 NARROW = 16;  // under so many points along a grid's axis, its last bricks are a large share

  i64 number_of(i64 brick) const { return first_brick_ + brick * brick_stride_; }
  u32* line(i64 number) { return words_ + number * MAX_BRICKS * from_line_; }

  template <int Count>
  static constexpr std::integral_constant<int, Count> CONSTANT{};

  // The number of lines, and how many words of one lie together in a brick.
  template <class Call>
  void with_pattern(const Call& call) const {
    if (lines_ == 1) call(CONSTANT<1>, CONSTANT<BRICK_WORDS>);
    else if (lines_ == BRICK_WORDS) call(CONSTANT<BRICK_WORDS>, CONSTANT<1>);
    else if (grid_->slot_strides[X] == ROW_SLOTS) call(CONSTANT<4>, CONSTANT<4>);
    else call(CONSTANT<4>, CONSTANT<1>);  // the array is turned
  }

  void rows_to_lines(int shift) {
    const i64 words = bricks_ * from_line_, width = width_, lines = lines_;
    for (i64 number = 0; number < lines; ++number) {
      u32* to = line(number);
      if (grid_->axis == X) {
        for (i64 word = 0; word < words; word += WORDS)
          narrow(codes_ + number * width + ROW_SLOTS * word, shift, reinterpret_cast<u8*>(to + word));
        continue;
      }
      for (i64 word = 0; word < words; word += WORDS) {
        Words all{};
        for (int each = 0; each < ROW_SLOTS; ++each)
          all |= (load_vector(codes_ + (ROW_SLOTS * number + each) * width + word) >> shift & 0xff) << 8 * each;
        store(to + word, all);
      }
    }
  }

  static INLINE void narrow(const u32* __restrict codes, int shift, u8* __restrict bytes) {
    for (int each = 0; each < VECTOR_BYTES; ++each) bytes[each] = codes[each] >> shift;
  }

  // If the rows hold higher bytes already, this shifts them up.
  template <bool Appends>
  void lines_to_rows() {
    const i64 words = bricks_ * from_line_, width = width_, lines = lines_;
    for (i64 number = 0; number < lines; ++number) {
      const u32* from = line(number);
      if (grid_->axis == X) {
        for (i64 word = 0; word < words; word += WORDS)
          widen<Appends>(reinterpret_cast<const u8*>(from + word), codes_ + number * width + ROW_SLOTS * word);
        continue;
      }
      for (i64 word = 0; word < words; word += WORDS) {
        const Words all = load_vector(from + word);
        for (int each = 0; each < ROW_SLOTS; ++each) {
          u32* to = codes_ + (ROW_SLOTS * number + each) * width + word;
          store(to, (Appends ? load_vector(to) << 8 : Words{}) | (all >> 8 * each & 0xff));
        }
      }
    }
  }

  template <bool Appends>
  static INLINE void widen(const u8* __restrict bytes, u32* __restrict codes) {
    for (int each = 0; each < VECTOR_BYTES; ++each) codes[each] = (Appends ? codes[each] << 8 : 0) | bytes[each];
  }

  template <int Lines, int Run>
  void lines_to_bricks() {
    constexpr i64 FROM_LINE = BRICK_WORDS / Lines;
    for (i64 word = 0, words = bricks_ * FROM_LINE; word < words; word += WORDS) {
      Words vectors[Lines];
      for (int each = 0; each < Lines; ++each)
        vectors[each] = load_vector(words_ + each * MAX_BRICKS * FROM_LINE + word);
      zip<Run>(vectors);
      for (int each = 0; each < Lines; ++each) store(plane_ + word * Lines + each * WORDS, vectors[each]);
    }
  }

  template <int Lines, int Run>
  void bricks_to_lines() {
    constexpr i64 FROM_LINE = BRICK_WORDS / Lines;
    for (i64 word = 0, words = bricks_ * FROM_LINE; word < words; word += WORDS) {
      Words vectors[Lines];
      for (int each = 0; each < Lines; ++each) vectors[each] = load_vector(plane_ + word * Lines + each * WORDS);
      unzip<Run>(vectors);
      for (int each = 0; each < Lines; ++each) store(words_ + each * MAX_BRICKS * FROM_LINE + word, vectors[each]);
    }
  }

  // Slowly, but so that they can be folded.
  void write_bricks(Symbols symbols) {
    for (i64 brick = 0; brick < bricks_; ++brick) {
      u32 codes[BRICK_SLOTS];
      for (int slot = 0; slot < BRICK_SLOTS; ++slot) {
        const u32* from = row(grid_->offset_of(slot, Z), grid_->offset_of(slot, Y));
        codes[slot] = from[brick * grid_->sides[X] + grid_->offset_of(slot, X)];
      }
      symbols.set_codes(number_of(brick), codes);
    }
  }

  void write_planes(Symbols symbols, int planes) {
    for (int byte = planes - 1; byte >= 0; --byte) {
      rows_to_lines(8 * byte);
      with_pattern([&](auto lines, auto run) { lines_to_bricks<lines, run>(); });
      write_plane(symbols, byte);
    }
  }

  // Planes come from the top down. The bricks are listed first, since a branch on each would be a gamble.
  void write_plane(Symbols symbols, int byte) {
    u64 wanted = 0;
    for (i64 brick = 0; brick < bricks_; ++brick) {
      Words any{};
      for (i64 part = 0; part < PARTS; ++part) any |= load_vector(plane_ + brick * BRICK_WORDS + part * WORDS);
      wanted |= u64{has_ones(any)} << brick;
    }
    const u64 is_top = wanted & ~written_;
    const i64 first = first_brick_, stride = brick_stride_, ahead = next_tile_ * BRICK_SLOTS;
    for (u64 rest = written_ |= wanted; rest; rest &= rest - 1) {
      const i64 brick = __builtin_ctzll(rest), number = first + brick * stride;
      if (is_top >> brick & 1) symbols.start_brick(number, byte + 1);
      prefetch(symbols.plane(number, byte), ahead);
      copy_brick(plane_ + brick * BRICK_WORDS, symbols.plane(number, byte));
    }
  }

  void read_plane(Symbols symbols, int byte) {
    alignas(BRICK_SLOTS) static constexpr u8 ZEROS[BRICK_SLOTS] = {};
    const i64 bricks = bricks_, stride = brick_stride_, ahead = next_tile_ * BRICK_SLOTS;
    for (i64 brick = 0, number = first_brick_; brick < bricks; ++brick, number += stride) {
      u8 spare[BRICK_SLOTS];
      const u8* const sources[] = {ZEROS, symbols.read_plane(number, byte, spare)};
      const u8* source = sources[symbols.planes(number) > byte];
      prefetch(source, ahead);
      copy_brick(source, plane_ + brick * BRICK_WORDS);
    }
  }

  static INLINE void copy_brick(const void* from, void* to) {
    for (i64 byte = 0; byte < BRICK_SLOTS; byte += VECTOR_BYTES)
      store(static_cast<u8*>(to) + byte, load<Words>(static_cast<const u8*>(from) + byte));
  }

  alignas(VECTOR_BYTES) u32 codes_[MAX_CODES]{};
  alignas(VECTOR_BYTES) u32 words_[MAX_CODES / ROW_SLOTS]{};  // one byte of each code, line by line
  alignas(VECTOR_BYTES) u32 plane_[MAX_CODES / ROW_SLOTS]{};  // the same, brick by brick
  Outliers outliers_[MAX_BRICKS]{};
  const u8* exact_values_ = nullptr;
  u64 marked_ = 0;   // the bricks that have any
  u64 written_ = 0;  // those that have a plane so far
  const Grid* grid_ = nullptr;
  Triple size_{}, row_strides_{};
  i64 width_ = 0, bricks_ = 0, first_brick_ = 0, brick_stride_ = 0;
  i64 lines_ = 0, from_line_ = 0;  // the words that a brick has from each
  i64 next_tile_ = 0;              // in bricks, as a rule
};

}  // namespace gpress::TARGET::cuszi
