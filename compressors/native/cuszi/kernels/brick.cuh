// What the two sides of the entropy coder share. A thread takes a brick, and a warp a group of 32.
//
// Every number has a Rice code, whose two parts are stored apart: first the low bits of the whole group, and
// then the high parts in unary. A brick's class says how many numbers it has, and how many low bits. So a
// thread finds its low bits by a prefix sum, and its high parts by counting ones.
#pragma once
#include "grid.cuh"

constexpr u32 WARPS = 4, THREADS = 32 * WARPS;

// A class below this is a brick's number of codes that are not zero. Each has two numbers: the run of zeros
// before it, and the code less one. From it on, every code is a number, with class - DENSE low bits.
constexpr u32 DENSE = 24, LAST_CLASS = DENSE + 31;

DEVICE u32 run_bits(u32 count) { return 4 - (count >= 4) - (count >= 8) - (count >= 15); }

// A group starts with these. Classes are stored as they are, or as changes from a first one.
union Flags {
  u32 all;
  struct {
    u32 has_changes : 1, class_bits : 2;
    u32 width : 3;  // of each sparse brick's number of low bits
    u32 has_exact : 1;
  };
};
constexpr u32 FLAG_BITS = 7, FIRST_CLASS_BITS = 6;

// A bundle starts with a bit for each group that is not empty, the width of their lengths, and those.
constexpr u32 WIDTH_BITS = 4, FIRST_LENGTH_BIT = BUNDLE_GROUPS + WIDTH_BITS;

DEVICE u32 header_bytes(u32 groups, u32 width) { return groups ? divide_up(FIRST_LENGTH_BIT + groups * width, 8) : 0; }

// Gives each lane a field of its own length, in turn. Returns where this lane's starts, and advances `end`.
DEVICE u32 share_out(u32& end, u32 length) {
  const u32 so_far = warp_scan(length), start = end + so_far - length;
  end += from_lane(so_far, 31);
  return start;
}

// The same, for the lanes that have a field, of a length that is the same in all.
DEVICE u32 share_out(u32& end, u32 length, bool has_field) {
  const u32 lanes = lanes_where(has_field), start = end + rank_among(lanes) * length;
  end += __popc(lanes) * length;
  return start;
}

// Removes the lowest one from a word that has one, and returns its position plus 1.
DEVICE u32 pop_lowest(u32& word) {
  const u32 up_to_it = word ^ (word - 1);
  word &= ~up_to_it;
  return __popc(up_to_it);
}

// A bit for each of a brick's slots.
using Slots = u64;

template <class Visit>
DEVICE void for_each_slot(Slots slots, Visit visit) {
#pragma unroll 1
  for (u32 before = -1, word = slots; before != BRICK_SLOTS - 1; before += 32, word = slots >> 32)
#pragma unroll 1
    while (word) visit(before + pop_lowest(word));
}

// Where a brick lies, and which of its slots are within its grid.
class Brick {
 public:
  u32 rows = 0;  // a bit for each
  u32 per_row = 4, slots = 0;

  DEVICE Brick(const Schedule& schedule, u32 number) {
    if (number >= schedule.bricks) return;
    u32 pass = schedule.passes - 1;
    while (schedule.first_bricks[pass] > number) --pass;
    grid = schedule.grids + pass, number -= schedule.first_bricks[pass];
    const u32 line = number / grid->bricks[1], layer = line / grid->bricks[0];
    corner[0] = 4 * layer << grid->shifts[0];
    corner[1] = (line - layer * grid->bricks[0]) << grid->shifts[1];
    corner[2] = (number - line * grid->bricks[1]) << grid->shifts[2];
    const u32 along = min(grid->points[0] - corner[0], 4u << grid->shifts[0]);
    const u32 down = min(grid->points[1] - corner[1], 1u << grid->shifts[1]);
    const u32 across = min(grid->points[2] - corner[2], 1u << grid->shifts[2]);
    per_row = min(along, 4u), slots = along * down * across;
    rows = grid->shifts[1] == 2 ? 0x1111 * low_bits(across) & low_bits(4 * down)
                                : low_bits(divide_up(along, 4) * down * across);
  }

  DEVICE Slots valid() const {
    Slots valid = 0;
    for (u32 left = slots, others = rows; others; left -= per_row)
      valid |= Slots(low_bits(min(left, per_row))) << 4 * (pop_lowest(others) - 1);
    return valid;
  }

  // In the array.
  DEVICE u32 index(u32 slot) const {
    const u32 row = slot / 4, line = row >> grid->shifts[2];
    return grid->index(corner[0] + 4 * (line >> grid->shifts[1]) + slot % 4,
                       corner[1] + (line & low_bits(grid->shifts[1])), corner[2] + (row & low_bits(grid->shifts[2])));
  }

 private:
  const Grid* grid;
  u32 corner[3];
};

// A brick's numbers, which are coded four at a time, or a row at a time.
struct Numbers {
  u32 count, per_row, rows;
  u32 even_bits, odd_bits;  // the low bits of each

  DEVICE Numbers(const Brick& brick, u32 its_class, u32 low_length) : odd_bits(low_length) {
    const bool is_dense = its_class >= DENSE;
    count = is_dense ? brick.slots : 2 * its_class, even_bits = is_dense ? low_length : run_bits(its_class);
    per_row = is_dense ? brick.per_row : 4, rows = is_dense ? brick.rows : ~0u;
  }

  DEVICE u32 length(int position) const { return position % 2 ? odd_bits : even_bits; }
  DEVICE u32 offset(int position) const { return (position + 1) / 2 * even_bits + position / 2 * odd_bits; }
  DEVICE bool row_fits_a_word() const { return even_bits + odd_bits <= 16; }
};
