// Reading and writing a sheet's words, and the bit planes that most of them are.
#pragma once
#include "lanes.hpp"

namespace gpress::TARGET::cuszp {

// Vectors reach so many words beyond the last one that is read or written.
constexpr int SLACK_WORDS = 2 * SLOTS;

// Its owner provides room for the longest sheet, and the slack.
struct Writer {
  u32* cursor;

  u32* claim(u32 words) { return std::exchange(cursor, cursor + words); }

  template <class T>
  void put(const T& value) {
    store(claim(sizeof value / 4), value);
  }

  void put_lanes(u32 chosen, const Lanes& words) {
    if (chosen == ~0U) return store_lanes(claim(LANES), words);
    for_each_bit(chosen, [&](int lane) { put(words[lane]); });
  }
};

// Its owner provides the slack after `end`.
struct Reader {
  const u32 *cursor, *end;

  u32 remaining() const { return end - cursor; }

  const u32* take(u32 words) {
    check_stream(words <= remaining(), "a field runs past the end of its sheet");
    return std::exchange(cursor, cursor + words);
  }

  // The last so many words, which this one then lacks.
  Reader take_back(u32 words) {
    check_stream(words <= remaining(), "a field runs past the start of its sheet");
    end -= words;
    return {end, end + words};
  }

  template <class T = u32>
  T get() {
    return load<T>(take(sizeof(T) / 4));
  }

  Lanes get_lanes(u32 chosen) {
    if (chosen == ~0U) return load_lanes(take(LANES));
    Lanes words{};
    const u32* from = take(count_ones(chosen));
    for_each_bit(chosen, [&](int lane) { words[lane] = *from++; });
    return words;
  }
};

// --- Each lane's 32 words are a square of bits. Transposing it turns values into bit planes and back, in
// five steps that can come in any order. Only the steps within bytes are saved when there are few planes.

template <int Distance>
INLINE void exchange_bits(Words& low, Words& high) {
  constexpr u32 KEPT = ~0U / ((1U << Distance) + 1);  // such as 0x0f0f0f0f
  const Words differing = (low >> Distance ^ high) & KEPT;
  low ^= differing << Distance;
  high ^= differing;
}

template <int Distance, std::size_t Count>
INLINE void exchange_bits(std::array<Words, Count>& rows, int apart) {
#pragma GCC unroll 8
  for (int row = 0; row < static_cast<int>(Count); ++row)
    if (!(row & apart)) exchange_bits<Distance>(rows[row], rows[row + apart]);
}

INLINE void transpose_within_bytes(Lanes* eight_rows) {
  for (int part = 0; part < Lanes::PARTS; ++part) {
    std::array<Words, 8> rows;
#pragma GCC unroll 8
    for (int row = 0; row < 8; ++row) rows[row] = eight_rows[row].parts[part];
    exchange_bits<1>(rows, 1);
    exchange_bits<2>(rows, 2);
    exchange_bits<4>(rows, 4);
#pragma GCC unroll 8
    for (int row = 0; row < 8; ++row) eight_rows[row].parts[part] = rows[row];
  }
}

// Rows from `8 * FromBytes` on count as zeros, and those from `8 * ToBytes` on are not written.
template <int FromBytes, int ToBytes>
INLINE void transpose_bytes(const Sheet<u32>& from, Sheet<u32>& to) {
  for (int first = 0; first < 8; ++first) {
#pragma GCC unroll 4
    for (int part = 0; part < Lanes::PARTS; ++part) {
      std::array<Words, 4> rows{};
#pragma GCC unroll 4
      for (int byte = 0; byte < FromBytes; ++byte) rows[byte] = from[first + 8 * byte].parts[part];
      exchange_bits<8>(rows, 1);
      exchange_bits<16>(rows, 2);
#pragma GCC unroll 4
      for (int byte = 0; byte < ToBytes; ++byte) to[first + 8 * byte].parts[part] = rows[byte];
    }
  }
}

// At least the lowest `count` planes.
inline void to_planes(const Sheet<u32>& values, int count, Sheet<u32>& planes) {
  if (count <= 8) transpose_bytes<4, 1>(values, planes);
  else transpose_bytes<4, 4>(values, planes);
  for (int first = 0; first < count; first += 8) transpose_within_bytes(&planes[first]);
}

// In place. Planes from `count` on need not be set.
inline void from_planes(Sheet<u32>& planes, int count) {
  std::fill(planes.begin() + count, planes.begin() + (count <= 8 ? 8 : SLOTS), Lanes{});
  for (int first = 0; first < count; first += 8) transpose_within_bytes(&planes[first]);
  if (count <= 8) transpose_bytes<1, 4>(planes, planes);
  else transpose_bytes<4, 4>(planes, planes);
}

// Each lane's lowest planes, from its start on. It writes `most` of them, which later lanes overwrite.
inline void write_planes(const Sheet<u32>& values, int most, u32* to, const Lanes& starts) {
  Sheet<u32> planes;
  to_planes(values, most, planes);
  scatter(planes.data(), divide_up(most, RUN), to, starts, RUN);
}

inline void read_planes(const u32* from, const Lanes& starts, const Lanes& counts, Sheet<u32>& values) {
  const int most = static_cast<int>(largest_of(counts));
  gather(from, starts, RUN, divide_up(most, RUN), values.data());
  for (int plane = 0; plane < most; ++plane) values[plane] = values[plane] & (counts >= plane + 1);
  from_planes(values, most);
}

}  // namespace gpress::TARGET::cuszp
