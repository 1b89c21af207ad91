// Codes one thread's brick. reference/pack.py writes the same bits.
//
// Each brick has the Golomb code that fits its mean, which is the Huffman code of a geometric
// distribution. Such a code spends at least a bit on every symbol, so the second pass replaces the zeros of
// quiet bricks by the lengths of their runs, and drops empty bricks altogether.
#pragma once
#include "bit_stream.cuh"
#include "brick.cuh"

// A bit for each byte, the first byte's lowest.
DEVICE u32 nonzero_bytes(u32 word) {
  return ((((word & ~HIGH_BITS) + ~HIGH_BITS) | word) & HIGH_BITS) * 0x00204081 >> 28;
}

template <class Sink>
DEVICE void put_brick_header(Sink& sink, u32 previous_mode, u32 mode, bool has_exact) {
  if (has_exact) put_golomb(sink, EXACT_MARK);
  const u32 change = zigzag(mode - previous_mode);
  put_golomb(sink, change + (change >= EXACT_MARK));
}

class BrickPacker {
 public:
  DEVICE BrickPacker(const Brick& brick, const Real* array, const Workspace& work)
      : brick(brick), array(array), work(work) {
    u32 words[BRICK_ROWS] = {}, any = 0, byte_sum = 0;
    brick.for_each_row([&](u32 row, u32 word) { words[row] = word; });
#pragma unroll
    for (u32 row = 0; row < BRICK_ROWS; ++row) {
      held_rows()[row] = words[row];
      any |= words[row];
      byte_sum = __dp4a(words[row], EACH_BYTE, byte_sum);
      nonzero |= Slots(nonzero_bytes(words[row])) << 4 * row;
    }
    nonzero = __brevll(nonzero), sum = byte_sum;
    if (has_wide(any)) count_wide_codes();
  }

  DEVICE bool has_exact() const { return exact; }

  // Runs pay while fewer than 3 codes in 8 are not zero, and get a low bit less as the count doubles.
  // A dense brick gets the low bits of about half its mean.
  DEVICE u32 best_mode(bool second_pass) const {
    const u32 slots = __popcll(brick.valid), count = __popcll(nonzero);
    if (second_pass && 8 * count < 3 * slots)
      return (count > 0) + (count >= 4) + (count >= 8) + (count >= 15);
    const u64 scaled = 4 * sum + slots;
    return DENSE + bit_length(u32(slots == BRICK_SLOTS ? scaled / (8 * BRICK_SLOTS) : scaled / (8 * slots)));
  }

  template <class Sink>
  DEVICE void put(Sink& sink, u32 mode) const {
    if (mode >= DENSE) put_dense(sink, mode - DENSE);
    else if (mode != EMPTY) put_sparse(sink, DENSE - mode);
    if (exact) put_exact(sink);
  }

 private:
  const Brick& brick;
  const Real* array;
  const Workspace& work;
  Slots nonzero = 0, exact = 0;
  u64 sum;

  DEVICE u32 code_at(u32 slot) const {
    const u32 symbol = held_symbol(slot);
    return symbol < WIDE ? symbol : work.wide_codes[brick.index(slot)];
  }

  DEVICE void count_wide_codes() {
    for_each_slot(nonzero, [&](u32 slot) {
      const u32 symbol = held_symbol(slot);
      if (symbol < WIDE) return;
      const u32 code = code_at(slot);
      sum += u64(code) - symbol;
      if (code == 0) nonzero ^= slot_bit(slot);
      if (symbol == EXACT) exact |= slot_bit(slot);
    });
  }

  template <class Sink>
  DEVICE void put_dense(Sink& sink, u32 low_length) const {
    Slots valid = brick.valid;
#pragma unroll 1
    for (u32 row = 0; row < BRICK_ROWS; ++row, valid <<= 4) {
      if (first_row(valid) == 15 && put_ordinary_row(sink, held_rows()[row], low_length)) continue;
#pragma unroll 1
      for (u32 each = 0; each < __popc(first_row(valid)); ++each)
        put_golomb(sink, code_at(4 * row + each), low_length);
    }
  }

  // Writes the four codes in two pairs, if no code is wide or escapes and no pair can pass 32 bits.
  template <class Sink>
  static DEVICE bool put_ordinary_row(Sink& sink, u32 word, u32 low_length) {
    const u32 low_mask = low_bits(low_length) * EACH_BYTE, highs = (word & ~low_mask) >> low_length;
    const u32 all_highs = __dp4a(highs, EACH_BYTE, 0u);
    if (low_length > 7 | has_wide(word) | (highs & 0xf0 * EACH_BYTE) != 0 | all_highs + 2 * low_length > 30)
      return false;
    const u32 tails = (word & low_mask) | EACH_BYTE << low_length;
    const u32 lengths = highs + (low_length + 1) * EACH_BYTE;
#pragma unroll
    for (int first = 0; first < 4; first += 2)
      sink.put(symbol_of(tails, first) << symbol_of(lengths, first + 1) | symbol_of(tails, first + 1),
               __dp4a(lengths, 0x0101u << 8 * first, 0u));
    return true;
  }

  // Each code that is not zero follows the length of the run before it. Zeros then fill the brick.
  template <class Sink>
  DEVICE void put_sparse(Sink& sink, u32 low_length) const {
    u32 next = 0;
    for_each_slot(nonzero, [&](u32 slot) {
      const u32 run = slot - next, symbol = held_symbol(slot);
      const u32 field = 1 << low_length | (run & low_bits(low_length));
      const u32 length = (run >> low_length) + 1 + low_length;
      next = slot + 1;
      if (max(symbol, length) <= UNARY_LIMIT) return sink.put(field << symbol | 1, length + symbol);
      sink.put(field, length);
      put_golomb(sink, code_at(slot) - 1);
    });
    sink.put(0, (BRICK_SLOTS - next + low_bits(low_length)) >> low_length);
  }

  // Two flags, the slots unless they are all, and the values unless the first stands for all.
  template <class Sink>
  DEVICE void put_exact(Sink& sink) const {
    const auto bits_at = [&](u32 slot) { return bits_of(array[brick.index(slot)]); };
    const u32 first = __clzll(exact);
    bool alike = true;
    for_each_slot(exact, [&](u32 slot) { alike &= bits_at(slot) == bits_at(first); });
    sink.put(2 * (exact == brick.valid) + alike, 2);
    if (exact != brick.valid) sink.put(exact >> 32, 32), sink.put(exact, 32);
    for_each_slot(alike ? slot_bit(first) : exact, [&](u32 slot) {
      for (u32 shift = 0; shift < 8 * sizeof(Real); shift += 32) sink.put(bits_at(slot) >> shift, 32);
    });
  }
};
