// What the two sides of the entropy coder share.
#pragma once
#include "grid.cuh"

// --- One thread's stream of bits, most significant bit first, in 32-bit words.

constexpr u32 UNARY_LIMIT = 16;

// Takes the place of a BitWriter, to find out how long a stream will be.
struct BitCounter {
  u32 bits = 0;

  DEVICE void put(u32, u32 length) { bits += length; }
};

// Writes into zeroed words, which it may share with the streams before and after it.
class BitWriter {
 public:
  DEVICE BitWriter(u32* words, u32 first_bit) : next(words + first_bit / 32), filled(first_bit % 32) {}

  // Up to 32 bits.
  DEVICE void put(u32 value, u32 length) {
    const u32 spilled = __funnelshift_lc(pending, 0, length);
    pending = __funnelshift_lc(0, pending, length) | value;
    filled += length;
    if (filled < 32) return;
    filled -= 32;
    atomicOr(next++, __funnelshift_r(pending, spilled, filled));
  }

  DEVICE void finish() const {
    if (filled > 0 && pending << (32 - filled)) atomicOr(next, pending << (32 - filled));
  }

 private:
  u32* next;
  u32 filled, pending = 0;
};

// The high part in unary, and then the low bits. From the limit on, an exponential Golomb code goes on
// where the zeros stop, so that no code is very long.
template <class Sink>
DEVICE void put_golomb(Sink& sink, u32 value, u32 low_length = 0) {
  const u32 high = value >> low_length, low = value & low_bits(low_length);
  if (high < UNARY_LIMIT && low_length <= 32 - UNARY_LIMIT)
    return sink.put(1 << low_length | low, high + 1 + low_length);
  const u32 beyond = high < UNARY_LIMIT ? 1 : high - UNARY_LIMIT + 1;
  sink.put(0, min(high, UNARY_LIMIT));
  sink.put(0, bit_length(beyond) - 1);
  sink.put(beyond, bit_length(beyond));
  sink.put(low, low_length);
}

// Beyond these words there are zeros, so no stream can lead a reader out of bounds.
struct Words {
  const u32* first;
  u32 count;

  DEVICE u32 at(u32 index) const { return index < count ? first[index] : 0; }
  DEVICE u32 field(u32 bit, u32 length) const {
    return __funnelshift_lc(__funnelshift_l(at(bit / 32 + 1), at(bit / 32), bit), 0, length);
  }
};

// Reads through a ring in shared memory. Otherwise one lane or another would miss the cache at every code.
class BitReader {
 public:
  static constexpr u32 RING_WORDS = 32;

  u32 position;

  DEVICE BitReader(const Words& words, u32 first_bit, u32* ring)
      : position(first_bit), words(words), ring(ring), loaded(first_bit / 32 * 32) {}

  // Lanes that do this together wait only once.
  DEVICE void read_ahead() {
    constexpr u32 batch = 8;
    for (; loaded / 32 + batch <= position / 32 + RING_WORDS; loaded += 32 * batch) {
      u32 fetched[batch];
#pragma unroll
      for (u32 each = 0; each < batch; ++each) fetched[each] = words.at(loaded / 32 + each);
#pragma unroll
      for (u32 each = 0; each < batch; ++each) ring[(loaded / 32 + each) % RING_WORDS] = fetched[each];
    }
  }

  // Only bits that were peeked at may be skipped.
  DEVICE u64 peek_far() {
    if (position + 96 > loaded) read_ahead();
    const u32 high = held(0), middle = held(1), low = held(2);
    return u64(__funnelshift_l(middle, high, position)) << 32 | __funnelshift_l(low, middle, position);
  }
  DEVICE u32 peek() { return peek_far() >> 32; }
  DEVICE void skip(u32 length) { position += length; }

  DEVICE u32 take(u32 length) {
    const u32 value = __funnelshift_lc(peek(), 0, length);
    skip(length);
    return value;
  }

  DEVICE u32 take_golomb(u32 low_length = 0) {
    const u32 bits = peek(), zeros = __clz(bits), length = zeros + 1 + low_length;
    if (zeros < UNARY_LIMIT && length <= 32) {
      skip(length);
      return __funnelshift_lc(bits, 0, length) + ((zeros - 1) << low_length);
    }
    skip(min(zeros, UNARY_LIMIT));
    const u32 exponent = min(u32(__clz(peek())), 31u);
    skip(exponent);
    const u32 high_part = min(zeros, UNARY_LIMIT) + take(exponent + 1) - 1;
    return high_part << low_length | take(low_length);
  }

 private:
  Words words;
  u32* ring;
  u32 loaded;  // the end of the bits in the ring

  DEVICE u32 held(u32 word) const { return ring[(position / 32 + word) % RING_WORDS]; }
};

// --- Bricks. The lanes of a warp are in the chunks of one bundle,
// which are normally neighbouring columns, so a warp moves whole rows of symbols.

constexpr u32 THREADS = 128;
constexpr u32 BRICK_ROWS = 16, BRICK_SLOTS = 4 * BRICK_ROWS, CHUNK_BRICKS = 16;

// Below DENSE, runs of zeros are coded with DENSE - mode low bits. From it on, every code with mode - DENSE.
constexpr u32 EMPTY = 0, DENSE = 5, LAST_MODE = DENSE + 31;
// In place of a change of mode, this announces exact values. Larger changes are stored one higher.
constexpr u32 EXACT_MARK = 5;
// A bundle starts with a word of the chunks that are present, the width of their lengths, and those.
constexpr u32 WIDTH_BITS = 5, FIRST_LENGTH_BIT = 32 + WIDTH_BITS;

// A set of a brick's slots, the first in the highest bit.
using Slots = u64;
constexpr Slots ALL_SLOTS = ~0ull;
DEVICE Slots slot_bit(u32 slot) { return 1ull << 63 >> slot; }
DEVICE u32 first_row(Slots slots) { return slots >> 60; }

template <class Visit>
DEVICE void for_each_slot(Slots slots, Visit visit) {
#pragma unroll 1
  for (u32 last = 31, word = slots >> 32; last < BRICK_SLOTS; last += 32, word = slots)
    while (word) {
      const u32 bit = highest_one(word);
      word ^= 1u << bit;
      visit(last - bit);
    }
}

DEVICE u32 thread_number() { return blockIdx.x * THREADS + threadIdx.x; }

DEVICE void copy_verbatim(const Real* __restrict__ from, Real* __restrict__ to, u32 values) {
#pragma unroll 8
  for (u64 each = thread_number(); each < values; each += gridDim.x * THREADS) to[each] = from[each];
}

// This thread's brick is kept in shared memory, where any slot can be reached. The padding word puts the
// lanes' rows in different banks.
DEVICE u32* held_rows() {
  __shared__ u32 rows[THREADS][BRICK_ROWS + 1];
  return rows[threadIdx.x];
}
DEVICE u8& held_symbol(u32 slot) { return reinterpret_cast<u8*>(held_rows())[slot]; }

// Where a brick lies.
class Brick {
 public:
  Slots valid;  // none beyond the chunk's last brick

  DEVICE Brick(const Workspace& work, u32 chunk, u32 position) : grid(work.grids + work.passes - 1) {
    while (grid->first_chunk > chunk) --grid;
    chunk -= grid->first_chunk;
    u32 column = chunk % grid->columns, in_column = chunk / grid->columns * CHUNK_BRICKS + position;
    if (has_short_columns()) {
      const u32 number = chunk * CHUNK_BRICKS + position;
      column = number / grid->column_bricks, in_column = number % grid->column_bricks;
    }
    // A pass can have more chunks than its grid needs. The limits keep theirs from wrapping round.
    in_column = min(in_column, grid->column_bricks);
    x = min(column, grid->columns) * 4;
    shift = grid->row_shift;
    z = in_column / grid->bricks_down * (BRICK_ROWS >> shift);
    y = in_column % grid->bricks_down << shift;
    symbols = work.symbols + grid->first_word;
    for (int axis = 0; axis < 3; ++axis) strides[axis] = grid->strides[axis];
    locate();
  }

  // To the chunk's next one.
  DEVICE void advance() {
    y += 1 << shift;
    if (y >= grid->height) y = 0, z += BRICK_ROWS >> shift;
    if (z >= grid->depth && has_short_columns()) z = 0, x += 4;
    locate();
  }

  DEVICE u32 index(u32 slot) const {
    const u32 layer = slot / 4 >> shift, down = slot / 4 & low_bits(shift);
    return first_index + layer * strides[Z] + down * strides[Y] + slot % 4 * strides[X];
  }

  // Calls visit(row, word) for each row that has a valid slot.
  template <class Visit>
  DEVICE void for_each_row(Visit visit) const {
    const u32 pitch = grid->pitch, next_layer = (grid->height - low_bits(shift)) * pitch;
    u32 word = grid->word(z, y, x);
#pragma unroll
    for (u32 row = 0; row < BRICK_ROWS; ++row) {
      if (valid & slot_bit(4 * row)) visit(row, symbols[word]);
      word += (row + 1) & low_bits(shift) ? pitch : next_layer;
    }
  }

 private:
  const Grid* grid;
  u32* symbols;
  u32 shift, z, y, x;
  u32 first_index, strides[3];  // reading the grid again for each wide code would stall the decoder

  DEVICE bool has_short_columns() const { return grid->column_bricks < CHUNK_BRICKS; }

  DEVICE void locate() {
    first_index = grid->index(z, y, x);
    valid = 0;
    if (z >= grid->depth || y >= grid->height || x >= grid->width) return;
    const u32 layers = min(grid->depth - z, BRICK_ROWS >> shift), rows = min(grid->height - y, 1u << shift);
    const u32 across = min(grid->width - x, 4u);
    valid = ALL_SLOTS;
    if (layers * rows * across == BRICK_SLOTS) return;
    const Slots layer = 0x1111111111111111 * (0xf0 >> across & 15) & ALL_SLOTS << (BRICK_SLOTS - 4 * rows);
    valid = 0;
    for (u32 each = 0; each < layers; ++each) valid |= layer >> (4 * each << shift);
  }
};
