// Rice codes with a parameter k for each patch. A sheet has the planes of its patches' classes, then each
// patch's lowest k planes, then one string of bits: the masks of sparse patches, and all the unary parts.
#pragma once
#include "prefetch.hpp"
#include "words.hpp"

namespace gpress::TARGET::cuszp {

constexpr u32 SPARSE = 1, DENSE = 2;  // class 0 is empty, and those above add k
constexpr int QUARTERS = 4, QUARTER = SLOTS / QUARTERS;
constexpr u32 ALL_QUARTERS = 15;
constexpr u32 PATCH_SUM_LIMIT = 56, QUARTER_SUM_LIMIT = 25;  // so a quarter's unary parts fit a word
constexpr std::array<int, 4> CLASS_BITS = {1, 2, 3, 6};      // by selector
constexpr u32 MAX_STRING_WORDS = 96;

// The sums can ask for a k of 32. That class is stored as it is, but is coded with 31.
INLINE Lanes parameters(const Lanes& classes) {
  const auto clamp = [](Words of) { return smaller(larger(of, Words{} + DENSE) - DENSE, Words{} + 31); };
  return by_parts(clamp, classes);
}

class RiceEncoder {
 public:
  // Turns the residuals into the numbers that are coded, in place.
  RiceEncoder(Sheet<u32>& residuals, Prefetcher& ahead) : numbers_(residuals), ahead_(ahead) {
    Lanes ones{};
    for (int quarter = 0; quarter < QUARTERS; ++quarter) {
      ahead.step();
      Lanes sum{};
      for (int slot = QUARTER * quarter; slot < QUARTER * (quarter + 1); ++slot) {
        const Lanes number = (residuals[slot] << 1) ^ is_negative(residuals[slot]);
        residuals[slot] = number;
        sum = sum + number;
        ones = ones | number;
      }
      sums_[quarter] = sum;
    }
    ones_ = union_of(ones);
  }

  bool is_blank() const { return ones_ == 0; }

  // Returns the selector of the classes' width.
  u32 write(Writer& out) const {
    const Lanes wanted_k = ones_ >> 25 ? parameters_of_large_sums() : parameters_of_small_sums();
    Lanes quarters = (wanted_k != 0) & ALL_QUARTERS;
    for (int quarter = 0; quarter < QUARTERS; ++quarter)
      quarters = quarters | ((sums_[quarter] != 0) & (1U << quarter));
    const Lanes classes = select(quarters == ALL_QUARTERS, wanted_k + DENSE, (quarters != 0) & SPARSE);

    ahead_.step();
    const int selector = std::min(bit_length(union_of(classes) | 1) - 1, 3);
    for (int bit = 0; bit < CLASS_BITS[selector]; ++bit) out.put(ballot(classes & (1U << bit)));
    const Lanes k = parameters(classes);
    if (const int most = static_cast<int>(largest_of(k))) {
      Lanes starts;
      u32* planes = out.claim(exclusive_scan(k, starts));
      write_planes(numbers_, most, planes, starts);
    }
    write_string(out, k, quarters, ballot(classes == SPARSE));
    return selector;
  }

 private:
  // Bit strings fill words from the top.
  struct BitWriter {
    u32* cursor;
    u64 pending = 0, count = 0;

    INLINE void put(u32 bits, u32 length) {
      pending = pending << length | bits;
      count += length;
      *cursor = pending >> (count % 32);
      cursor += count / 32;
      count %= 32;
    }
    u32* finish() {
      *cursor = pending << (32 - count);
      return cursor + (count > 0);
    }
  };

  // The least k for which `sum < limit << k`. The two sides have the same length or the next, for that k.
  static INLINE Lanes least_shift(const Lanes& sum, u32 limit) {
    const auto as_real = [](Words of) { return __builtin_convertvector(bit_cast<Integers>(of), Vector<float>); };
    const u32 of_limit = bit_cast<u32>(static_cast<float>(limit)) >> 23;
    const Lanes exponent = by_parts(as_real, sum | limit) >> 23;
    // Rounding may have raised the exponent, but only for a sum just under a power of two.
    const Lanes shift = exponent - of_limit;
    return shift - (sum >= (in_every_lane(limit) << shift));
  }

  Lanes parameters_of_small_sums() const {
    const auto larger_of = [](const Lanes& a, const Lanes& b) { return by_parts(larger<Words>, a, b); };
    const Lanes worst = larger_of(larger_of(sums_[0], sums_[1]), larger_of(sums_[2], sums_[3]));
    return larger_of(least_shift(sums_[0] + sums_[1] + sums_[2] + sums_[3], PATCH_SUM_LIMIT),
                     least_shift(worst, QUARTER_SUM_LIMIT));
  }

  Lanes parameters_of_large_sums() const {
    PerLane<u64> total{}, worst{};
    for (int first = 0; first < SLOTS; first += QUARTER) {
      for (int lane = 0; lane < LANES; ++lane) {
        u64 sum = 0;
        for (int slot = first; slot < first + QUARTER; ++slot) sum += numbers_[slot][lane];
        total[lane] += sum;
        worst[lane] = std::max(worst[lane], sum);
      }
    }
    Lanes k;
    for (int lane = 0; lane < LANES; ++lane)
      k[lane] = bit_length(total[lane] / PATCH_SUM_LIMIT | worst[lane] / QUARTER_SUM_LIMIT);
    return k;
  }

  // A number's high part is so many zeros, and then a one.
  void write_string(Writer& out, const Lanes& k, const Lanes& quarters, u32 sparse) const {
    std::array<Lanes, QUARTERS> bits, lengths;
    for (int quarter = 0; quarter < QUARTERS; ++quarter) {
      ahead_.step();
      Lanes string{}, length{};
      for (int slot = QUARTER * (quarter + 1) - 1; slot >= QUARTER * quarter; --slot) {
        string = string | (in_every_lane(1) << length);
        length = length + (numbers_[slot] >> k) + 1;
      }
      const Lanes is_coded = (quarters & (1U << quarter)) != 0;
      bits[quarter] = string & is_coded;
      lengths[quarter] = length & is_coded;
    }
    BitWriter writer{out.cursor};
    for_each_bit(sparse, [&](int lane) { writer.put(quarters[lane], QUARTERS); });
    for_each_bit(ballot(quarters), [&](int lane) {
      if (lane % 8 == 0) ahead_.step();
#pragma GCC unroll 4
      for (int quarter = 0; quarter < QUARTERS; ++quarter) writer.put(bits[quarter][lane], lengths[quarter][lane]);
    });
    out.cursor = writer.finish();
  }

  const Sheet<u32>& numbers_;
  Prefetcher& ahead_;
  std::array<Lanes, QUARTERS> sums_;
  u32 ones_;
};

// For each byte of the string, where its ones lie, counted from its top: a byte for each.
constexpr std::array<u64, 256> ONES_OF_BYTE = [] {
  std::array<u64, 256> table{};
  for (int byte = 0; byte < 256; ++byte)
    for (int bit = 0; bit < 8; ++bit)
      if (byte >> bit & 1) table[byte] = table[byte] << 8 | (7 - bit);
  return table;
}();

// The high parts of a sheet's numbers, a byte each, by lane and then slot.
class HighParts {
 public:
  HighParts(Reader& in, const Lanes& classes) {
    const u32 words = std::min(in.remaining(), MAX_STRING_WORDS), sparse = ballot(classes == SPARSE);
    const u32* string = in.take(words);
    const u32 mask_bits = QUARTERS * count_ones(sparse), dense = ballot(classes >= DENSE);
    check_stream(mask_bits <= 32 * words, "a sheet has fewer masks than sparse patches");

    Lanes quarters = (classes >= DENSE) & ALL_QUARTERS;
    u32 count = SLOTS * count_ones(dense), at = 0;
    for_each_bit(sparse, [&](int lane) {
      quarters[lane] = string[at / 32] >> (32 - QUARTERS - at % 32) & ALL_QUARTERS;
      count += QUARTER * count_ones(quarters[lane]);
      at += QUARTERS;
    });
    if (dense == ~0U) {
      read_runs(string, words, mask_bits, count, bytes_.data());
    } else {
      std::array<u8, SHEET_CAPACITY + QUARTER> of_coded;
      read_runs(string, words, mask_bits, count, of_coded.data());
      spread(of_coded.data(), quarters);
    }
  }

  // Four slots to a word.
  void to_lanes(std::array<Lanes, SLOTS / 4>& rows) const {
    gather(reinterpret_cast<const u32*>(bytes_.data()), lane_numbers() << 3, RUN, 2, rows.data());
  }

 private:
  // The zeros before each of `count` ones. Positions wrap round, since no sound run has 256 zeros.
  static void read_runs(const u32* string, u32 words, u32 first_bit, u32 count, u8* runs) {
    constexpr u64 EVERY_BYTE = ~u64{0} / 255;
    std::array<u8, 1 + SHEET_CAPACITY + 2 * VECTOR_BYTES + 40> positions;
    positions[0] = first_bit - 1;
    u64 found = 0;
    for (u32 word = first_bit / 32, kept = ~0U >> first_bit % 32; found < count; ++word, kept = ~0U) {
      check_stream(word < words, "a sheet has fewer codes than values");
      const u32 bits = string[word] & kept;
      const u64 start = EVERY_BYTE * static_cast<u8>(32 * word);
#pragma GCC unroll 4
      for (int byte = 0; byte < 4; ++byte) {
        const u8 ones = bits >> (24 - 8 * byte);
        store(&positions[1 + found], ONES_OF_BYTE[ones] + start + 8 * EVERY_BYTE * byte);
        found += count_ones(ones);
      }
    }
    for (u32 first = 0; first < count; first += VECTOR_BYTES)
      store(runs + first, load_vector(&positions[first + 1]) - load_vector(&positions[first]) - 1);
  }

  void spread(const u8* of_coded, const Lanes& quarters) {
    for (u64 first = 0; first < SHEET_CAPACITY; first += VECTOR_BYTES) store(&bytes_[first], Words{});
    for_each_bit(ballot(quarters), [&](int lane) {
#pragma GCC unroll 4
      for (int quarter = 0; quarter < QUARTERS; ++quarter) {
        const u64 is_coded = quarters[lane] >> quarter & 1;
        store(&bytes_[SLOTS * lane + QUARTER * quarter], load<u64>(of_coded) & -is_coded);
        of_coded += QUARTER * is_coded;
      }
    });
  }

  alignas(VECTOR_BYTES) std::array<u8, SHEET_CAPACITY> bytes_;
};

inline void read_rice(Reader& in, u32 selector, Sheet<u32>& residuals, Prefetcher& ahead) {
  Lanes classes = in_every_lane(0), starts;
  for (int bit = 0; bit < CLASS_BITS[selector]; ++bit) classes = classes | (from_ballot(in.get()) & (1U << bit));
  const Lanes k = parameters(classes);
  ahead.step();
  const bool has_planes = union_of(k);
  if (has_planes) read_planes(in.take(exclusive_scan(k, starts)), starts, k, residuals);

  std::array<Lanes, SLOTS / 4> highs;
  ahead.step();
  const HighParts parts(in, classes);
  ahead.step();
  parts.to_lanes(highs);
  for (int first = 0; first < SLOTS; first += 4) {
    ahead.step();
#pragma GCC unroll 4
    for (int byte = 0; byte < 4; ++byte) {
      Lanes number = (highs[first / 4] >> (8 * byte)) & 255;
      if (has_planes) number = (number << k) | residuals[first + byte];
      residuals[first + byte] = (number >> 1) ^ is_negative(number << 31);
    }
  }
}

}  // namespace gpress::TARGET::cuszp
