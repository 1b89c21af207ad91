// One thread's stream of bits, most significant bit first, in 32-bit words.
#pragma once
#include "bits.cuh"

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
