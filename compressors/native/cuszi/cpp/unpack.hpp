// The entropy decoder. Each part of a group is measured against what is left of it before it is read.
#pragma once
#include "rice.hpp"
#include "symbols.hpp"

namespace gpress::TARGET::cuszi {

// What the unpacker writes.
struct Unpacked {
  const Grids& grids;
  Symbols symbols;  // its exact values stay in the payload
  i64 value_bytes;
};

// For each byte, the places of its ones.
inline constexpr auto PLACES_OF_ONES = [] {
  std::array<u64, 256> places{};
  for (u32 byte = 0; byte < 256; ++byte)
    for (int bit = 7; bit >= 0; --bit)
      if (byte >> bit & 1) places[byte] = places[byte] << 8 | bit;
  return places;
}();

// Not every target has an instruction for this.
inline constexpr auto COUNTS_OF_ONES = [] {
  std::array<u8, 256> counts{};
  for (u32 byte = 0; byte < 256; ++byte) counts[byte] = count_ones(byte);
  return counts;
}();

class GroupUnpacker {
 public:
  void unpack(const u8* start, i64 length, i64 first_brick, const Unpacked& to) {
    to_ = &to, first_brick_ = first_brick, end_ = 8 * length;
    std::memcpy(bytes_, start, length);
    std::memset(bytes_ + length, 0, MARGIN);
    group_.find_valid_slots(to.grids, first_brick);
    BitReader reader{bytes_, 0};
    const u32 marked = take_classes(reader);
    if (marked) reader = take_exact(reader, marked, 8 * (start - to.symbols.exact_values()));
    const auto [numbers, low_length] = group_.measure();
    require(divide_up<u64>(take_unaries(reader.position + low_length, numbers), 8) * 8 == end_);
    const u8* highs = highs_;
    for (u32 rest = group_.coded(); rest; rest &= rest - 1) take_brick(__builtin_ctz(rest), reader, highs);
  }

 private:
  static constexpr i64 MARGIN = 128, MAX_NUMBERS = GROUP_BRICKS * BRICK_SLOTS;

  INLINE void require_bits(const BitReader& reader, u64 count) const { require(reader.position + count <= end_); }

  // Returns the bricks that have exact values.
  INLINE u32 take_classes(BitReader& reader) {
    const u64 flags = reader.take(7);
    const bool has_changes = flags & 1;
    const int bits = static_cast<int>(flags >> 1 & 3), width = static_cast<int>(flags >> 3 & 7);
    u8 kind = reader.take(has_changes ? 6 : 0);
    const u32 marked = reader.take(flags >> 6 ? GROUP_BRICKS : 0);
    const u64 end = take_unaries(reader.position + GROUP_BRICKS * bits, GROUP_BRICKS);
    store(highs_ + GROUP_BRICKS, std::array<u8, GROUP_BRICKS>{});  // the rest of a long vector
    require(take_octets<GROUP_BRICKS / 8>(reader, highs_, bits, group_.classes.data()) && width <= 5);
    reader.position = end;
    if (has_changes) {
      for (u8& change : group_.classes) change = unzigzag(u32{change});
      for (int brick = 0; brick < GROUP_BRICKS; ++brick) group_.classes[brick] = kind += group_.classes[brick];
    }
    require(!bricks_within(group_.classes.data(), LAST_CLASS + 1, 0xff));
    for (int brick = 0; brick < GROUP_BRICKS; ++brick)
      group_.low_bits[brick] = std::max<u8>(group_.classes[brick], DENSE) - DENSE;
    for (u32 rest = width ? group_.sparse() : 0; rest; rest &= rest - 1)
      group_.low_bits[__builtin_ctz(rest)] = reader.take(width);
    return marked;
  }

  BitReader take_exact(BitReader reader, u32 marked, u64 first_bit_of_group) {
    BitReader flags = reader;
    require_bits(reader, u64{2} * count_ones(marked));
    reader.position += u64{2} * count_ones(marked);
    Outliers all[GROUP_BRICKS];
    for (u32 rest = marked; rest; rest &= rest - 1) {
      const int brick = __builtin_ctz(rest);
      const bool is_whole = flags.take(1), are_alike = flags.take(1);
      u64 slots = group_.valid[brick];
      if (!is_whole) {
        require_bits(reader, BRICK_SLOTS);
        slots = reader.take(32);
        slots |= reader.take(32) << 32;
        require(!(slots & ~group_.valid[brick]));
      }
      all[brick] = {slots, are_alike ? slots & -slots : slots, 0};
    }
    for (u32 rest = marked; rest; rest &= rest - 1) {
      const Outliers& own = all[__builtin_ctz(rest)];
      to_->symbols.set_outliers(first_brick_ + __builtin_ctz(rest),
                                {own.slots, own.stored, first_bit_of_group + reader.position});
      reader.position += 8 * to_->value_bytes * count_ones(own.stored);
    }
    require_bits(reader, 0);
    return reader;
  }

  // Into `highs_`, a byte of the stream at a time. Returns where they end. The encoder writes none over 127, and
  // this refuses any that could be over 255, so the low byte of each one's place is enough.
  INLINE u64 take_unaries(u64 first_bit, u64 count) {
    if (!count) return first_bit;
    u8 *next = places_ + 1, *const last = places_ + count;
    places_[0] = first_bit % 8 - 1;
    u64 byte = first_bit / 8, place = 0, before = 1;
    for (u64 spent = low_bits(static_cast<int>(first_bit % 8)); next <= last; byte += 8, spent = 0) {
      require(8 * byte < end_);
      const u64 word = load<u64>(bytes_ + byte) & ~spent;
      require(word | std::exchange(before, word | spent));
#pragma GCC unroll 8
      for (int shift = 0; shift < 64; shift += 8) {
        const u64 ones = word >> shift & 0xff;
        store(next, PLACES_OF_ONES[ones] + place);
        next += COUNTS_OF_ONES[ones];
        place += 8 * EACH_BYTE;
      }
      place &= 0xc0 * EACH_BYTE;
    }
    for (u64 each = 0; each < count; each += VECTOR_BYTES)
      store(highs_ + each, load_vector(places_ + each + 1) - load_vector(places_ + each) - 1);
    return 8 * (byte - 8) + *last % 64 + 1;
  }

  // Tries bytes first.
  INLINE void take_brick(int brick, BitReader& lows, const u8*& highs) const {
    const int kind = group_.classes[brick], bits = group_.low_bits[brick];
    const i64 number = first_brick_ + brick;
    const u64 valid = group_.valid[brick];
    const bool is_dense = kind >= DENSE;
    const i64 count = is_dense ? group_.slots[brick] : kind;
    u8* const bytes = to_->symbols.plane(number);
    bool fits = bits < 8;
    if (fits && !is_dense) fits = take_sparse(lows, highs, kind, bits, valid, bytes);
    else if (fits && valid == ALL_SLOTS) fits = take_octets<BRICK_OCTETS>(lows, highs, bits, bytes);
    else if (fits) fits = take_dense(lows, highs, bits, valid, bytes);
    if (fits) {
      to_->symbols.set_planes(number, 1);
    } else {
      u32 codes[BRICK_SLOTS];
      if (is_dense) take_dense(lows, highs, bits, valid, codes);
      else take_sparse(lows, highs, kind, bits, valid, codes);
      to_->symbols.set_codes(number, codes);
    }
    lows.position += count * (is_dense ? bits : run_bits_for(kind) + bits);
    highs += is_dense ? count : 2 * count;
  }

  // These three return whether the codes fit their type.

  template <class Code>
  static INLINE bool take_dense(BitReader lows, const u8* highs, int bits, u64 slots, Code* codes) {
    std::fill_n(codes, BRICK_SLOTS, 0);
    u64 any = 0;
    for (; slots; slots &= slots - 1) {
      const u64 code = u64{*highs++} << bits | lows.take(bits);
      codes[__builtin_ctzll(slots)] = code;
      any |= code;
    }
    return any == static_cast<Code>(any);
  }

  template <class Code>
  static INLINE bool take_sparse(BitReader lows, const u8* highs, int count, int bits, u64 valid, Code* codes) {
    std::fill_n(codes, BRICK_SLOTS, 0);
    const int run_bits = run_bits_for(count);
    u64 any = 0, slot = -1, beyond = 0;
    for (; count > 0; --count, highs += 2) {
      const u64 both = lows.take(run_bits + bits), code = (u64{highs[1]} << bits | both >> run_bits) + 1;
      slot += (u64{highs[0]} << run_bits | (both & low_bits(run_bits))) + 1;
      codes[slot % BRICK_SLOTS] = code;
      beyond |= ~valid >> slot % BRICK_SLOTS;
      any |= code;
    }
    require(slot < BRICK_SLOTS && !(beyond & 1));
    return any == static_cast<Code>(any);
  }

  template <i64 Count>
  static INLINE bool take_octets(BitReader lows, const u8* highs, int bits, u8* bytes) {
    const u8* from = lows.bytes + lows.position / 8;
    Octets any{};
    for (i64 first = 0; first < Count; first += OCTETS) {
      const Octets fields = load_apart(from + first * bits, bits, std::make_integer_sequence<i64, OCTETS>{});
      const auto high = load<Octets>(highs + 8 * first);
      store(bytes + 8 * first, high << bits | spread_low_bits(fields >> lows.position % 8, bits));
      any |= high;
    }
    return !has_ones(any & ~(EACH_BYTE * (0xff >> bits)));
  }

  template <i64... Lane>
  static INLINE Octets load_apart(const u8* from, i64 stride, std::integer_sequence<i64, Lane...> /*lanes*/) {
    return Octets{load<u64>(from + Lane * stride)...};
  }

  const Unpacked* to_ = nullptr;
  i64 first_brick_ = 0;
  u64 end_ = 0;  // in bits
  Group group_{};
  u8 places_[1 + MAX_NUMBERS + MARGIN]{}, highs_[MAX_NUMBERS + MARGIN]{};
  u8 bytes_[MAX_GROUP_BYTES + MARGIN];  // a copy, which can be read beyond its end
};

// `length` is whole words.
inline void unpack_bundle(const u8* start, i64 length, i64 bundle, GroupUnpacker& unpacker, const Unpacked& to) {
  if (!length) return;
  u8 header[48] = {};
  std::memcpy(header, start, std::min<u64>(length, sizeof header));
  BitReader reader{header, 0};
  const u64 present = reader.take(BUNDLE_GROUPS);
  const auto width = static_cast<int>(reader.take(WIDTH_BITS));
  i64 lengths[BUNDLE_GROUPS], total = 0;
  for (int group = 0; group < BUNDLE_GROUPS; ++group)
    total += lengths[group] = static_cast<i64>(reader.take(present >> group & 1 ? width : 0));
  i64 next = divide_up<i64>(static_cast<i64>(reader.position), 8);
  require(divide_up<i64>(next + total, 4) * 4 == length);
  for (i64 group = 0; group < BUNDLE_GROUPS; next += lengths[group++])
    if (lengths[group])
      unpacker.unpack(start + next, lengths[group], bundle * BUNDLE_BRICKS + group * GROUP_BRICKS, to);
}

// Where each bundle ends, in words from the start of the first. Both formats have it.
struct Index {
  const u8 *body, *ends;

  void check(i64 bundles, i64 body_bytes) const {
    require(body_bytes >= 0 && start_of(bundles) == body_bytes);
    for (i64 bundle = 0; bundle < bundles; ++bundle) require(length_of(bundle) >= 0);
  }

  i64 start_of(i64 bundle) const { return bundle > 0 ? i64{4} * load<u32>(ends + 4 * (bundle - 1)) : 0; }
  i64 length_of(i64 bundle) const { return start_of(bundle + 1) - start_of(bundle); }
};

}  // namespace gpress::TARGET::cuszi
