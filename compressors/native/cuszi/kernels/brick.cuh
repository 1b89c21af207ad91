// Bricks, as both sides of the entropy coder see them. The lanes of a warp are in the chunks of one bundle,
// which are normally neighbouring columns, so a warp moves whole rows of symbols.
#pragma once
#include "grid.cuh"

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
