// Rice codes, and the bit planes and unary codes of which they are made.
#pragma once
#include "layout.cuh"

// --- Bit planes of a patch: plane j is a word whose bit i is bit j of slot i.

// Transposes the square bit matrices that Count words hold side by side, each Count bits wide.
template <int Count>
DEVICE void transpose_bits(u32 (&words)[Count]) {
#pragma unroll
  for (int distance = Count / 2; distance > 0; distance /= 2) {
    const u32 low = distance == 4 ? 0x0f0f0f0f : distance == 2 ? 0x33333333 : 0x55555555;
#pragma unroll
    for (int i = 0; i < Count; ++i) {
      if (i & distance) continue;
      const u32 first = words[i], second = words[i + distance];
      words[i] = select_bits(low, first, second << distance);
      words[i + distance] = select_bits(low, first >> distance, second);
    }
  }
}

// Writes the lowest `count` planes, four at a time, until no lane of the warp needs more.
DEVICE void write_planes(const Patch& patch, u32 count, u32* planes, u32 stride = 1) {
  u32 wanted = low_bits(count);
#pragma unroll 1
  for (u32 of_both = 0x40; any_lane(wanted); of_both += 0x11, wanted >>= 8, planes += 8 * stride) {
    u32 bytes[8];
#pragma unroll
    for (int i = 0; i < 8; ++i)
      bytes[i] = __byte_perm(__byte_perm(patch[i], patch[i + 8], of_both),
                             __byte_perm(patch[i + 16], patch[i + 24], of_both), 0x5410);
#pragma unroll
    for (int first = 0; first < 8; first += 4) {
      if (first && !any_lane(has_slot(wanted, first))) return;
      u32 nibbles[4];
#pragma unroll
      for (int i = 0; i < 4; ++i) nibbles[i] = select_bits(0x0f0f0f0f, bytes[i] >> first, bytes[i + 4] << (4 - first));
      transpose_bits(nibbles);
#pragma unroll
      for (int i = 0; i < 4; ++i)
        if (has_slot(wanted, first + i)) planes[(first + i) * stride] = nibbles[i];
    }
  }
}

DEVICE void read_byte_of_planes(const u32* planes, u32 count, u32 stride, u32 byte, u32 (&words)[8]) {
#pragma unroll
  for (int i = 0; i < 8; ++i) words[i] = 8 * byte + i < count ? planes[(8 * byte + i) * stride] : 0;
  transpose_bits(words);
}

// One byte of a word, plus `addend`.
DEVICE u32 add_byte(u32 word, int byte, u32 addend) { return __dp4a(word, 1u << 8 * byte, addend); }

// The inverse of write_planes, with `offset` added to every slot.
DEVICE void read_planes(const u32* planes, u32 count, u32 offset, Patch& patch, u32 stride = 1) {
  u32 words[8] = {};
  if (any_lane(count > 0)) read_byte_of_planes(planes, count, stride, 0, words);
#pragma unroll
  for (int slot = 0; slot < 32; ++slot) patch[slot] = add_byte(words[slot % 8], slot / 8, offset);
#pragma unroll 1
  for (u32 byte = 1, weight = 256; any_lane(count > 8 * byte); ++byte, weight *= 256) {
    read_byte_of_planes(planes, count, stride, byte, words);
#pragma unroll
    for (int slot = 0; slot < 32; ++slot)
      patch[slot] += __byte_perm(words[slot % 8], 0, 0x4440 + slot / 8) * weight;
  }
}

// --- Unary codes in a bit string that a warp shares. A number n is n zeros and a one; bits fill each
// word from the top. They move a quarter of a patch at a time, which the encoder fits in one word.

constexpr int QUARTER = 8;
constexpr int UNARY_WORDS_PER_LANE = 3;

// The codes of a quarter's values, less their `shift` low bits, at the top of a word.
DEVICE u32 unary_quarter(const Patch& patch, int quarter, u32 shift) {
  u32 bits = 0;
#pragma unroll
  for (int i = QUARTER - 1; i >= 0; --i)
    bits = __funnelshift_r(bits, 1, (patch[quarter * QUARTER + i] >> shift) + 1);
  return bits;
}

DEVICE u32 unary_length(u32 bits) { return highest_one(__brev(bits)) + 1; }

// ORs the top of `bits` into a cleared string, touching no word beyond the last. Both are addresses in shared
// memory, which are quicker to clamp than indices.
DEVICE void put_bits(u32 string, u32 last_word, u32 position, u32 bits) {
  const u32 word = string + position / 32 * 4;
  or_into_shared(min(word, last_word), __funnelshift_r(bits, 0, position));
  or_into_shared(min(word + 4, last_word), __funnelshift_r(0, bits, position));
}

// The 32 bits from `position` on. The clamp keeps a damaged string's reads in shared memory.
DEVICE u32 get_bits(const u32* string, u32 position) {
  const u32 word = min(position / 32, 32 * UNARY_WORDS_PER_LANE);
  return __funnelshift_l(string[word + 1], string[word], position);
}

// The position just after the string's first `ones` ones. Every code ends in a one, so each lane
// finds its own codes by counting, and the stream needs no lengths.
DEVICE u32 position_after_ones(const u32* string, u32 ones) {
  u32 own = 0;
#pragma unroll
  for (int i = 0; i < UNARY_WORDS_PER_LANE; ++i) own += __popc(string[lane() * UNARY_WORDS_PER_LANE + i]);
  const u32 before = warp_scan(own) - own;

  u32 holder = 0;
#pragma unroll
  for (u32 more = 16; more > 0; more /= 2)
    if (from_lane(before, holder + more) < ones) holder += more;

  const u32* word = string + holder * UNARY_WORDS_PER_LANE;
  u32 position = 32 * UNARY_WORDS_PER_LANE * holder, left = ones - from_lane(before, holder), bits = word[0];
#pragma unroll
  for (int i = 1; i < UNARY_WORDS_PER_LANE; ++i)
    if (const u32 next = word[i], in_word = __popc(bits); in_word < left)
      left -= in_word, position += 32, bits = next;
  return position + bits_before_one(bits, left) + (ones > 0);
}

// Reading finds each one's position p rather than the number, 31 - p. Slots that start from this
// offset make up for that at no cost.
DEVICE u32 unary_offset(u32 shift) { return 31 << shift; }

// Adds the eight numbers at the top of `bits`, moved up by `shift`, to a quarter; returns their length.
DEVICE u32 add_unary_quarter(u32 bits, u32 shift, int quarter, Patch& patch) {
  const u32 weight = ~low_bits(shift);  // -2^shift
  u32 length = 32 * QUARTER;
#pragma unroll
  for (int i = 0; i < QUARTER; ++i) {
    const u32 position = highest_one(bits);
    bits = __funnelshift_r(0, bits, position);
    patch[quarter * QUARTER + i] += position * weight;
    length -= position;
  }
  return length;
}

// --- Rice codes with one parameter k per patch: k bit planes, and the rest of each value in unary.
//   class planes | low planes of each patch | quarter masks of the sparse patches, unary codes

// A patch's class. A sparse one has k = 0 and leaves out its quarters of zeros; DENSE + k has them all.
enum PatchClass : u32 { EMPTY, SPARSE, DENSE };
constexpr u32 ALL_QUARTERS = 15, QUARTER_MASK_BITS = 4;

// The smallest k under which the unary numbers sum to less than these is taken. The first is close
// to the optimum for peaked distributions; the second fits a quarter's codes in one word.
constexpr u32 PATCH_SUM_LIMIT = 56, QUARTER_SUM_LIMIT = 25;

// Two bits of the directory say how many bits a class takes in this sheet.
DEVICE u32 class_bits_of(u32 selector) { return selector < 3 ? selector + 1 : 6; }
DEVICE u32 selector_for(u32 largest_class) { return min(bit_length(largest_class | 1) - 1, 3u); }

DEVICE u32 parameter_of(u32 patch_class) { return min(max(patch_class, u32(DENSE)) - DENSE, 31u); }

DEVICE u32 quarter_mask_position(u32 patch_class) {
  return rank_among(lanes_where(patch_class == SPARSE)) * QUARTER_MASK_BITS;
}

DEVICE void write_class(u32 patch_class, u32 class_bits, u32* planes) {
#pragma unroll
  for (u32 bit = 0; bit < 6; ++bit) {
    if (bit > 0 && bit < 4 && bit == class_bits) break;
    const u32 plane = lanes_with_bit(patch_class, bit);
    if (lane() == 0) planes[bit] = plane;
  }
}

DEVICE u32 read_class(const u32* planes, u32 class_bits) {
  u32 patch_class = 0;
#pragma unroll
  for (u32 bit = 0; bit < 6; ++bit) {
    if (bit == 3 && class_bits <= 3) break;
    patch_class |= (planes[bit] >> lane() & 1) << bit;
  }
  return patch_class & low_bits(class_bits);
}

class RiceEncoder {
 public:
  // Zigzags the residuals in place and measures their code. Small ones are below 2^26 in magnitude.
  DEVICE RiceEncoder(Patch& patch, bool small) {
    small ? classify<u32>(patch) : classify<u64>(patch);
    largest_class = warp_max(patch_class);
    if (is_empty()) return;
    // At loose bounds most sheets have no low planes, and a constant spares a shift per value.
    const u32 length =
        largest_class <= DENSE ? code_quarters(patch, 0) : code_quarters(patch, parameter_of(patch_class));
    const u32 own = length << 16 | parameter_of(patch_class), through = warp_scan(own);
    const u32 masks = __popc(lanes_where(patch_class == SPARSE)) * QUARTER_MASK_BITS << 16;
    start = masks + through - own;
    total = masks + warp_sum(own);  // unlike a shuffle, this needs no register in each lane
  }

  DEVICE bool is_empty() const { return largest_class == EMPTY; }
  DEVICE u32 selector() const { return selector_for(largest_class); }
  DEVICE u32 words() const { return class_bits_of(selector()) + plane_words() + string_words(); }

  DEVICE void write(const Patch& patch, u32* out) const {
    const u32 class_bits = class_bits_of(selector());
    write_class(patch_class, class_bits, out);
    if (is_empty()) return;
    u32* string = out + class_bits + plane_words();
#pragma unroll
    for (int i = 0; i < UNARY_WORDS_PER_LANE; ++i)
      if (lane() + 32 * i < string_words()) string[lane() + 32 * i] = 0;
    const u32 mask_position = quarter_mask_position(patch_class);
    __syncwarp();
    if (patch_class != EMPTY) write_string(string, mask_position);
    write_planes(patch, parameter_of(patch_class), out + class_bits + (start & 0xffff));
  }

 private:
  u32 patch_class, largest_class, quarters = 0;
  u32 unary[4];
  u32 start = 0, total = 0;  // bits of the string << 16 | words of the low planes

  DEVICE u32 plane_words() const { return total & 0xffff; }
  DEVICE u32 string_words() const { return ((total >> 16) + 31) / 32; }

  template <class Sum>
  DEVICE void classify(Patch& patch) {
    Sum sums[4] = {};
#pragma unroll
    for (int slot = 0; slot < 32; ++slot)
      sums[slot / QUARTER] += patch[slot] = sizeof(Sum) == 4 ? zigzag_small(patch[slot]) : zigzag(patch[slot]);
    const Sum patch_sum = sums[0] + sums[1] + sums[2] + sums[3];
    const u32 shift = patch_sum > ~0u ? 8 : 0;  // so that the rest takes 32 bits; k is larger still
    u32 largest_quarter = 0;
#pragma unroll
    for (int quarter = 0; quarter < 4; ++quarter) {
      const u32 sum = sums[quarter] >> shift;
      largest_quarter = max(largest_quarter, sum);
      quarters |= u32(sum != 0) << quarter;
    }
    const u32 k = shift + bit_length(u32(patch_sum >> shift) / PATCH_SUM_LIMIT | largest_quarter / QUARTER_SUM_LIMIT);
    if (k > 0) quarters = ALL_QUARTERS;
    patch_class = quarters == ALL_QUARTERS ? DENSE + k : quarters ? SPARSE : EMPTY;
  }

  DEVICE u32 code_quarters(const Patch& patch, u32 k) {
    u32 length = 0;
#pragma unroll
    for (int quarter = 0; quarter < 4; ++quarter) {
      const u32 bits = unary_quarter(patch, quarter, k);
      unary[quarter] = has_slot(quarters, quarter) ? bits : 0;
      length += unary_length(unary[quarter]);
    }
    return length;
  }

  DEVICE void write_string(u32* string, u32 mask_position) const {
    const u32 first_word = __cvta_generic_to_shared(string), last_word = first_word + 4 * (string_words() - 1);
    u32 position = start >> 16, mask = 0;
#pragma unroll
    for (int quarter = 0; quarter < 4; ++quarter) {
      put_bits(first_word, last_word, position, unary[quarter]);
      position += unary_length(unary[quarter]);
      mask |= u32(unary[quarter] != 0) << (28 + quarter);
    }
    if (patch_class == SPARSE) atomicOr(string + mask_position / 32, mask >> mask_position % 32);
  }
};

// Whatever `in` holds, this reads less than RICE_READ_WORDS from it.
constexpr u32 RICE_READ_WORDS = 6 + 32 * 31 + 32 * UNARY_WORDS_PER_LANE + 2;

DEVICE void read_rice(const u32* in, u32 selector, Patch& residuals) {
  const u32 class_bits = class_bits_of(selector);
  const u32 patch_class = read_class(in, class_bits), k = parameter_of(patch_class);
  const u32* planes = in + class_bits;
  const u32* string = planes + warp_sum(k);

  const u32 mask_position = quarter_mask_position(patch_class);
  u32 quarters = patch_class == EMPTY ? 0 : ALL_QUARTERS;
  if (patch_class == SPARSE) quarters &= string[mask_position / 32] >> (28 - mask_position % 32);
  const u32 own = __popc(quarters) * QUARTER << 16 | k, before = warp_scan(own) - own;

  // The masks come first in the string. Their ones count too, and their last may not be a one.
  const u32 masks = warp_sum(patch_class == SPARSE ? __popc(quarters) << 16 | QUARTER_MASK_BITS : 0);
  u32 position = max(position_after_ones(string, (masks >> 16) + (before >> 16)), masks & 0xffff);

  read_planes(planes + (before & 0xffff), k, unary_offset(k), residuals);
#pragma unroll
  for (int quarter = 0; quarter < 4; ++quarter) {
    const bool coded = has_slot(quarters, quarter);
    const u32 bits = get_bits(string, position);
    const u32 length = add_unary_quarter(coded ? bits : ~0u, k, quarter, residuals);
    if (coded) position += length;
  }
#pragma unroll
  for (int slot = 0; slot < 32; ++slot) residuals[slot] = unzigzag(residuals[slot]);
}
