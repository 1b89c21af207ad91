// Rice codes with one parameter k per patch: k bit planes, and the rest of each value in unary.
//   class planes | low planes of each patch | quarter masks of the sparse patches, unary codes
#pragma once
#include "planes.cuh"
#include "unary.cuh"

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
  u32 own_plane = 0;
#pragma unroll
  for (u32 bit = 0; bit < 6; ++bit) {
    if (bit == 3 && class_bits <= 3) break;
    const u32 plane = lanes_where(has_slot(patch_class, bit));
    if (lane() == bit) own_plane = plane;
  }
  if (lane() < class_bits) planes[lane()] = own_plane;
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

// Small residuals are below 2^26 in magnitude.
template <bool SmallResiduals>
class RiceEncoder {
 public:
  // Zigzags the residuals in place and measures their code.
  DEVICE explicit RiceEncoder(Patch& patch) {
    classify(patch);
    largest_class = warp_max(patch_class);
    if (is_empty()) return;
    // At loose bounds most sheets have no low planes, and a constant spares a shift per value.
    const u32 length =
        largest_class <= DENSE ? code_quarters(patch, 0) : code_quarters(patch, parameter_of(patch_class));
    const u32 own = length << 16 | parameter_of(patch_class), through = warp_scan(own);
    const u32 masks = __popc(lanes_where(patch_class == SPARSE)) * QUARTER_MASK_BITS << 16;
    start = masks + through - own;
    total = masks + from_lane(through, 31);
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
    if (quarters) write_string(string, mask_position);
    write_planes(patch, parameter_of(patch_class), out + class_bits + (start & 0xffff));
  }

 private:
  u32 patch_class, largest_class, quarters = 0;
  u32 unary[4];
  u32 start = 0, total = 0;  // bits of the string << 16 | words of the low planes

  DEVICE u32 plane_words() const { return total & 0xffff; }
  DEVICE u32 string_words() const { return ((total >> 16) + 31) / 32; }

  static DEVICE auto sum_type() {
    if constexpr (SmallResiduals) return u32();
    else return u64();
  }

  DEVICE void classify(Patch& patch) {
    using Sum = decltype(sum_type());
    Sum patch_sum = 0, largest_quarter = 0;
#pragma unroll
    for (int quarter = 0; quarter < 4; ++quarter) {
      Sum sum = 0;
#pragma unroll
      for (int slot = quarter * QUARTER; slot < (quarter + 1) * QUARTER; ++slot)
        sum += patch[slot] = SmallResiduals ? zigzag_small(patch[slot]) : zigzag(patch[slot]);
      patch_sum += sum;
      largest_quarter = max(largest_quarter, sum);
      quarters |= u32(sum != 0) << quarter;
    }
    const u32 k = bit_length(patch_sum / PATCH_SUM_LIMIT | largest_quarter / QUARTER_SUM_LIMIT);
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
    if (patch_class == SPARSE) atomicOr(string + mask_position / 32, quarters << 28 >> mask_position % 32);
    u32 position = start >> 16;
#pragma unroll
    for (int quarter = 0; quarter < 4; ++quarter) {
      put_bits(string, string_words() - 1, position, unary[quarter]);
      position += unary_length(unary[quarter]);
    }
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
