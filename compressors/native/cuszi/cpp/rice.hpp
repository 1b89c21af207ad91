// What the entropy coder's two directions share: classes of bricks, and streams of bits. Bits fill each byte from
// the bottom. reference/coder.py states the format.
#pragma once
#include "lanes.hpp"
#include "layout.hpp"

namespace gpress::TARGET::cuszi {

// A brick's class below DENSE is its number of codes that are not zero. From there on, the brick has a Rice code
// for every slot, with class - DENSE low bits.
constexpr int DENSE = 24, LAST_CLASS = DENSE + 31;
constexpr int WIDTH_BITS = 4;  // of the field that says how many bits each length in a bundle's header has
constexpr i64 MAX_GROUP_BYTES = 1 << 15;

// The low bits of a run of zeros in a sparse brick.
constexpr u8 run_bits_for(u8 count) { return 4 - (count >= 4) - (count >= 8) - (count >= 15); }

// A byte for each brick of a group, in whole vectors.
using PerBrick = std::array<u8, std::max<int>(GROUP_BRICKS, VECTOR_BYTES)>;

// A bit for each brick whose byte lies in a range.
INLINE u32 bricks_within(const u8* bytes, u8 least, u8 most) {
  u32 bricks = 0;
  for (int first = 0; first < GROUP_BRICKS; first += VECTOR_BYTES)
    bricks |= true_lanes(load_vector(bytes + first) - least <= static_cast<u8>(most - least)) << first;
  return bricks;
}

// What is known of a group's bricks before their codes.
struct Group {
  u64 valid[GROUP_BRICKS];  // the slots that have a point
  PerBrick slots{};         // their number
  PerBrick classes{}, low_bits{};

  u32 coded() const { return bricks_within(classes.data(), 1, LAST_CLASS); }
  u32 sparse() const { return bricks_within(classes.data(), 1, DENSE - 1); }

  // How many numbers they hold, and the length of all their low bits.
  INLINE std::pair<u32, u32> measure() const {
    u16 numbers = 0, length = 0;
    for (int brick = 0; brick < GROUP_BRICKS; ++brick) {
      const u8 kind = classes[brick], in_dense = slots[brick], run_bits = run_bits_for(kind);
      const u8 count = kind < DENSE ? kind : in_dense, each = low_bits[brick] + (kind < DENSE ? run_bits : 0);
      numbers += count + (kind < DENSE ? kind : 0);
      length += count * each;
    }
    return {numbers, length};
  }

  void find_valid_slots(const Grids& grids, i64 first_brick) {
    const i64 count = std::clamp<i64>(count_bricks(grids) - first_brick, 0, GROUP_BRICKS);
    std::fill_n(valid, GROUP_BRICKS, ALL_SLOTS);
    slots.fill(BRICK_SLOTS);
    keep(0, count, GROUP_BRICKS);
    for (i64 done = 0; done < count;) {
      auto [grid, place] = find_brick(grids, first_brick + done);
      const auto [along, slow, fast] = grid->order();
      for (const i64 end = std::min(count, grid->end_brick() - first_brick); done < end; place[fast] = 0) {
        const i64 end_of_line = done + grid->bricks[fast] - place[fast], stop = std::min(end_of_line, end);
        if (stop == end_of_line) keep(grid->in_last[fast], stop - 1, stop);
        if (place[along] + 1 == grid->bricks[along]) keep(grid->in_last[along], done, stop);
        if (++place[slow] == grid->bricks[slow]) {
          keep(grid->in_last[slow], done, stop);
          place[slow] = 0, ++place[along];
        }
        done = stop;
      }
    }
  }

 private:
  INLINE void keep(u64 kept, i64 first, i64 end) {
    for (i64 brick = first; kept != ALL_SLOTS && brick < end; ++brick) slots[brick] = count_ones(valid[brick] &= kept);
  }
};

// A brick of bytes is eight of these lanes. The low bits of each lane's codes fill whole bytes.
using Octets = Vector<u64>;
constexpr i64 BRICK_OCTETS = 8, OCTETS = PER_VECTOR<u64>;
constexpr u64 EACH_PAIR = 0x0001000100010001, EACH_HALF = 0x0000000100000001;

// Moves the low bits of each lane's bytes together, as BMI2's pext does for one.
INLINE Octets gather_low_bits(Octets codes, int bits) {
  const u64 of_pairs = EACH_PAIR * low_bits(bits), of_halves = EACH_HALF * 0xffff;
  const Octets pairs = (codes & of_pairs) | (codes >> 8 & of_pairs) << bits;
  const Octets halves = (pairs & of_halves) | (pairs >> 16 & of_halves) << 2 * bits;
  return (halves & 0xffffffff) | halves >> 32 << 4 * bits;
}

INLINE Octets spread_low_bits(Octets fields, int bits) {
  const u64 of_lanes = low_bits(4 * bits), of_halves = EACH_HALF * low_bits(2 * bits);
  const u64 of_pairs = EACH_PAIR * low_bits(bits);
  const Octets halves = (fields & of_lanes) | (fields >> 4 * bits & of_lanes) << 32;
  const Octets pairs = (halves & of_halves) | (halves >> 2 * bits & of_halves) << 16;
  return (pairs & of_pairs) | (pairs >> bits & of_pairs) << 8;
}

// It writes up to 8 bytes beyond its end, and the last byte's spare bits are zero.
class BitWriter {
 public:
  static constexpr int MAX_BITS = 56;

  explicit BitWriter(u8* start, u64 skipped_bits = 0) : next_(start), count_(skipped_bits) {}

  // The value has no bits beyond its length.
  INLINE void put(u64 value, u64 length) {
    pending_ |= value << count_;
    count_ += length;
    store(next_, pending_);
    next_ += count_ / 8;
    pending_ >>= count_ & 56;
    count_ %= 8;
  }

  // So many zeros, and a one.
  INLINE void put_unary(u64 zeros) {
    for (; __builtin_expect(zeros >= MAX_BITS, false); zeros -= MAX_BITS) put(0, MAX_BITS);
    put(u64{1} << zeros, zeros + 1);
  }

  INLINE void put_bytes(u64 value, u64 count) {
    pending_ |= value << count_;
    store(next_, pending_);
    next_ += count;
    pending_ >>= 8 * count;
  }

  // Ends with what another has written from `start`, where it skipped as many bits as this has in its last byte.
  INLINE u8* finish_with(u8* start, const BitWriter& other) const {
    *start |= pending_;
    return std::copy(start, other.end(), next_);
  }

  u64 bits_in_last_byte() const { return count_; }
  u8* end() const { return next_ + (count_ > 0); }

 private:
  u8* next_;
  u64 pending_ = 0, count_;
};

// It checks nothing, and reads up to 8 bytes beyond what it takes.
struct BitReader {
  const u8* bytes;
  u64 position;

  // At least 57 bits.
  INLINE u64 peek() const { return load<u64>(bytes + position / 8) >> position % 8; }

  INLINE u64 take(int length) {
    const u64 value = peek() & low_bits(length);
    position += length;
    return value;
  }
};

}  // namespace gpress::TARGET::cuszi
