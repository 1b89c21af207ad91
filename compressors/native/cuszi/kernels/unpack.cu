// The entropy decoder: writes every symbol, and puts the exact values in their places in the array.
//
// Whatever the payload holds, every loop is bounded. A group's numbers are read only once it is known to hold
// all their bits, and a symbol that sends a predictor to the array is written only for a point of the array.
#include "brick.cuh"

constexpr u32 MIN_BLOCKS = 9;
constexpr u32 MAX_HIGH_WORDS = 192;  // by its choice of low bits, a brick's high parts have under 192 bits

// A warp's. The odd pitch puts the lanes' rows in different banks.
struct Held {
  u32 symbols[32][BRICK_ROWS + 1];
  u32 highs[MAX_HIGH_WORDS + 2];
  u32 ones_before[MAX_HIGH_WORDS];  // each of those words
};

// The index follows the bundles, so there is always a word beyond the last.
struct Bundle {
  const u32* words;
  u32 count;

  // The 32 bits from one that is known to lie within it.
  DEVICE u32 within(u32 bit) const { return __funnelshift_r(words[bit / 32], words[bit / 32 + 1], bit); }
  DEVICE u32 at(u32 bit) const { return within(min(bit, 32 * count - 1)); }
  DEVICE u32 field(u32 bit, u32 length) const { return at(bit) & low_bits(length); }
};

// The position after a word's lowest `ones` ones.
DEVICE u32 after_ones(u32 word, u32 ones) {
  u32 length = 0;
#pragma unroll
  for (u32 more = 16; more > 0; more /= 2)
    if (__popc(word << (32 - length - more)) < ones) length += more;
  return length + 1;
}

// Out of line, so that the usual groups need no registers for it. Every lane must call it.
__device__ __noinline__ u32 take_exact(const Bundle bundle, u32 at, bool is_marked, const Schedule& schedule,
                                       u32 number, Real* array, Slots* found) {
  const Brick brick(schedule, number);
  const u32 flags = bundle.field(share_out(at, 2, is_marked), 2);
  const bool is_listed = is_marked && !(flags & 1), alike = flags & 2;
  const u32 slots_at = share_out(at, BRICK_SLOTS, is_listed);
  Slots exact = is_marked ? brick.valid() : 0;
  if (is_listed) exact &= bundle.at(slots_at) | Slots(bundle.at(slots_at + 32)) << 32;
  u32 value_at = share_out(at, 32 * REAL_WORDS * (alike ? exact != 0 : __popcll(exact)));
  for_each_slot(exact, [&](u32 slot) {
    const u64 high = REAL_WORDS > 1 ? bundle.at(value_at + 32) : 0;
    array[brick.index(slot)] = real_of(Bits(bundle.at(value_at) | high << 32));
    value_at += alike ? 0 : 32 * REAL_WORDS;
  });
  *found = exact;
  return at;
}

// Every lane of the warp must call each method. Those that return a bool say whether the group was sound.
class GroupUnpacker {
 public:
  DEVICE GroupUnpacker(const Bundle& bundle, u32 first_bit, u32 end_bit, Codes* wide_codes, Held& held)
      : bundle(bundle), at(first_bit), end_bit(end_bit), wide_codes(wide_codes), held(held) {}

  DEVICE bool unpack(const Schedule& schedule, u32 number, Real* array) {
    const u32 start = bundle.at(at);
    const Flags flags{start};
    at += FLAG_BITS + FIRST_CLASS_BITS * flags.has_changes;
    const u32 exact_lanes = flags.has_exact ? bundle.at(at) : 0;
    at += 32 * flags.has_exact;
    const Brick brick(schedule, number);
    u32 its_class;
    if (!take_classes(flags.class_bits, its_class)) return false;
    if (flags.has_changes)
      its_class = (start >> FLAG_BITS & low_bits(FIRST_CLASS_BITS)) + warp_scan(unzigzag(its_class));
    u32 low_length = 0;
    if (flags.width) low_length = bundle.field(share_out(at, flags.width, its_class - 1 < DENSE - 1), flags.width) % 32;
    if (its_class >= DENSE) low_length = its_class - DENSE;
    if (any_lane(its_class > LAST_CLASS)) return false;
    Slots exact = 0;
    if (exact_lanes) {
      Slots found;
      at = take_exact(bundle, at, exact_lanes >> lane() & 1, schedule, number, array, &found);
      exact = found;
    }

    const Numbers numbers(brick, its_class, low_length);
    const u32 low_at = share_out(at, numbers.offset(numbers.count));
    u32 high_at;
    if (!find_highs(numbers.count, high_at)) return false;
    const bool sound = take_numbers(numbers, its_class >= DENSE, low_at, high_at);
    for_each_slot(exact, [&](u32 slot) {
      if (symbol(slot) < WIDE) wide_code(slot) = symbol(slot);
      symbol(slot) = EXACT;
    });
    return sound;
  }

 private:
  const Bundle bundle;
  u32 at;
  const u32 end_bit;
  Codes* const wide_codes;
  Held& held;

  DEVICE u8& symbol(u32 slot) const { return reinterpret_cast<u8*>(held.symbols[lane()])[slot]; }
  DEVICE u32& wide_code(u32 slot) const { return reinterpret_cast<u32*>(wide_codes)[slot]; }

  // A lane looks at one bit of each word, and tells the lane whose one it is.
  DEVICE bool take_classes(u32 low_length, u32& number) {
    const u32 low = bundle.field(at + lane() * low_length, low_length), start = at + 32 * low_length;
    u32* const ends = held.ones_before;
#pragma unroll 1
    for (u32 bit = start, found = 0; found < 32; bit += 32) {
      if (bit >= end_bit) return false;
      const u32 word = bundle.within(bit), rank = found + rank_among(word);
      if (word >> lane() & 1) ends[rank] = bit + lane() + 1;
      found += __popc(word);
    }
    __syncwarp();
    number = (ends[lane()] - (lane() > 0 ? ends[lane() - 1] : start) - 1) << low_length | low;
    at = ends[31];
    __syncwarp();
    return true;
  }

  // Copies the rest of the group to shared memory, and finds this lane's first bit there.
  DEVICE bool find_highs(u32 count, u32& first_bit) const {
    const u32 words = divide_up(end_bit - at, 32);
    if (at > end_bit || words > MAX_HIGH_WORDS) return false;
    u32 ones = 0, wanted = 0;
#pragma unroll 1
    for (u32 word = lane(); word - lane() < words; word += 32) {
      const u32 bit = at + 32 * word, own = word < words ? bundle.within(bit) & low_bits(end_bit - bit) : 0;
      held.highs[word] = own, held.ones_before[word] = share_out(ones, __popc(own));
    }
    const u32 before = share_out(wanted, count);
    __syncwarp();
    if (ones != wanted) return false;
    u32 word = 0;
#pragma unroll 1
    for (u32 more = 1 << highest_one(words | 1); more > 0; more /= 2)
      if (word + more < words && held.ones_before[word + more] < before) word += more;
    first_bit = before ? 32 * word + after_ones(held.highs[word], before - held.ones_before[word]) : 0;
    return true;
  }

  DEVICE u32 highs_from(u32 bit) const { return __funnelshift_r(held.highs[bit / 32], held.highs[bit / 32 + 1], bit); }

  // Four numbers whose high parts lie in one word, and whose low bits lie in a word for each two.
  static DEVICE Codes take_row(const Numbers& numbers, u32 first_lows, u32 later_lows, u32 highs, u32& high_at) {
    Codes own;
    u32 end = 0, used = 0;
#pragma unroll
    for (int each = 0; each < 4; ++each) {
      const u32 start = end, mask = low_bits(numbers.length(each)), lows = each < 2 ? first_lows : later_lows;
      end = pop_lowest(highs);
      own.at[each] = (end - start - 1) * (mask + 1) + (lows >> numbers.offset(each % 2) & mask);
      if (each < numbers.per_row) used = end;
    }
    high_at += used;
    return own;
  }

  // What is read beyond a brick's numbers lands in slots that lie outside the grid.
  DEVICE bool take_numbers(const Numbers& numbers, bool is_dense, u32 low_at, u32 high_at) const {
    u32 rows = numbers.rows, next_slot = 0;
#pragma unroll 1
    for (int left = numbers.count; left > 0; left -= numbers.per_row, low_at += numbers.offset(numbers.per_row)) {
      const u32 count = min(u32(left), numbers.per_row), lows = bundle.within(low_at);
      u32 highs = highs_from(high_at);
      Codes own;
      if (__popc(highs) >= count & numbers.row_fits_a_word()) {
        own = take_row(numbers, lows, lows >> numbers.offset(2), highs, high_at);
      } else if (__popc(highs) >= count & numbers.offset(2) <= 32) {
        own = take_row(numbers, lows, bundle.at(low_at + numbers.offset(2)), highs, high_at);
      } else {
#pragma unroll
        for (int each = 0; each < 4; ++each) {
          own.at[each] = 0;
          if (each >= count) continue;
          const u32 start = high_at;
          while (!(highs = highs_from(high_at))) high_at += 32;
          high_at += pop_lowest(highs);
          const u32 low = bundle.within(low_at + numbers.offset(each)) & low_bits(numbers.length(each));
          own.at[each] = (high_at - start - 1) << numbers.length(each) | low;
        }
      }
      if (is_dense) {
        const u32 row = pop_lowest(rows) - 1;
        const bool is_narrow = max(max(own.at[0], own.at[1]), max(own.at[2], own.at[3])) < WIDE;
        held.symbols[lane()][row] = is_narrow ? word_of(own.at) : narrow_codes(own, 0, wide_codes + row);
        continue;
      }
      const u32 slot = (next_slot += own.at[0]) % BRICK_SLOTS, second_slot = (next_slot + own.at[2] + 1) % BRICK_SLOTS;
      const u32 code = own.at[1] + 1, second_code = count > 2 ? own.at[3] + 1 : 0;
      symbol(slot) = min(code, WIDE), ++next_slot;
      if (count > 2) symbol(second_slot) = min(second_code, WIDE), next_slot += own.at[2] + 1;
      if (max(code, second_code) < WIDE) continue;
      wide_code(slot) = code;
      if (count > 2) wide_code(second_slot) = second_code;
    }
    return next_slot <= BRICK_SLOTS;
  }
};

// Of a whole buffer, the host cannot know whether it holds the array verbatim. If so, this copies it.
extern "C" __global__ void __launch_bounds__(THREADS, MIN_BLOCKS)
    unpack(const u32* payload, Real* array, const __grid_constant__ Workspace work) {
  __shared__ Held all_held[WARPS];
  Held& held = all_held[warp()];
  const Schedule& schedule = known_global(work.state)->schedule;
  if (schedule.method == VERBATIM) return copy_verbatim(reinterpret_cast<const Real*>(payload), array, work.values);
  const u32 number = blockIdx.x * THREADS + threadIdx.x, bundles = schedule.bundles(), body_words = schedule.body_words;
  const u32 own_bundle = number / BUNDLE_BRICKS, group = number / 32 % BUNDLE_GROUPS;
  if (schedule.method == NOTHING || own_bundle >= bundles) return;

  const u32 *body = payload + schedule.body_start, *ends = body + body_words;
  const u32 start = own_bundle > 0 ? ends[own_bundle - 1] : 0, end = ends[own_bundle];
  bool sound = start <= end && (own_bundle + 1 == bundles ? end == body_words : end <= body_words);
  bool is_empty = !sound || start == end;
  if (!is_empty) {
    const Bundle bundle{body + start, min(end - start, 1u << 20)};  // no sound one is that long
    const u32 present = bundle.words[0] & low_bits(BUNDLE_GROUPS),
              width = bundle.words[0] >> BUNDLE_GROUPS & low_bits(WIDTH_BITS);
    const u32 length = bundle.field(FIRST_LENGTH_BIT + rank_among(present) * width, (present >> lane() & 1) * width);
    u32 bytes = header_bytes(__popc(present), width);
    const u32 first_bit = 8 * from_lane(share_out(bytes, length), group), bits = 8 * from_lane(length, group);
    sound = divide_up(bytes, 4) == bundle.count, is_empty = !sound || bits == 0;
    if (!is_empty) {
#pragma unroll 1
      for (u32 bit = 256 * lane(); bit < bits; bit += 256 * 32) prefetch_to_l1(bundle.words + (first_bit + bit) / 32);
#pragma unroll
      for (u32 row = 0; row < BRICK_ROWS; ++row) held.symbols[lane()][row] = 0;
      GroupUnpacker unpacker(bundle, first_bit, first_bit + bits, work.wide_codes + number * BRICK_ROWS, held);
      sound = unpacker.unpack(schedule, number, array);
    }
  }
  if (!sound) work.state->damaged = true;

#pragma unroll
  for (u32 row = 0; row < BRICK_ROWS; row += 4) {
    const u32* own = held.symbols[lane()] + row;
    vector_at<4>(&work.symbols_at(number * BRICK_ROWS) + 32 * row) =
        is_empty ? Codes{} : Codes{own[0], own[1], own[2], own[3]};
  }
}
