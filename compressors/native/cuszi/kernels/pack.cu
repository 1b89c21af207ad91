// The entropy coder. `pack` codes each group to wherever there is room in scratch memory, and `place` lines
// them up in the payload. reference/coder.py writes the same bits.
#include "brick.cuh"

constexpr u32 MIN_BLOCKS = 8, WINDOW_WORDS = 640;

// A warp's. Odd pitches put the lanes' rows in different banks.
struct Held {
  u32 symbols[32][BRICK_ROWS + 1];
  u32 pairs[32][DENSE / 2 + 1];  // a sparse brick's numbers, as bytes
  u32 window[WINDOW_WORDS + 3];
};

// Part of a group's words. A longer group is written several times, a part each time. What falls outside goes
// to spare words at both ends, which is quicker than branching.
struct Window {
  u32* spare;
  u32 first;

  DEVICE u32* words() const { return spare + 1; }
  DEVICE void put(u32 bit, u32 value) const {
    u32* const word = spare + min(bit / 32 + 1 - first, WINDOW_WORDS + 1);
    atomicOr(word, __funnelshift_l(0, value, bit)), atomicOr(word + 1, __funnelshift_l(value, 0, bit));
  }
};

// Of the Rice code that suits numbers of this mean.
DEVICE u32 low_bits_for(u64 sum, u32 count) {
  const u64 scaled = 4 * sum + count;
  const u32 unit = 8 * count, guess = max(int(bit_length(scaled) - bit_length(unit)), 0);
  return guess + (scaled >= u64(unit) << guess);
}

// A bit for each byte.
DEVICE u32 nonzero_bytes(u32 word) {
  return ((((word & ~HIGH_BITS) + ~HIGH_BITS) | word) & HIGH_BITS) * 0x00204081 >> 28;
}

// --- One thread's brick.

class BrickPacker {
 public:
  u32 its_class, low_length;
  u32 zeros = 0;  // in the high parts of its numbers
  Slots exact = 0;

  DEVICE BrickPacker(u32 (&words)[BRICK_ROWS], const Brick& brick, const Codes* wide_codes, Held& held,
                     bool second_pass)
      : brick(brick), wide_codes(wide_codes), symbols(held.symbols[lane()]), pairs(held.pairs[lane()]) {
    u32 any = 0, byte_sum = 0;
    Slots nonzero = 0;
#pragma unroll
    for (u32 row = 0; row < BRICK_ROWS; ++row) {
      if (!(brick.rows >> row & 1)) words[row] = 0;  // no predictor wrote it
      symbols[row] = words[row], any |= words[row];
      nonzero |= Slots(nonzero_bytes(words[row])) << 4 * row;
    }
    u64 sum = 0;
    if (has_wide(any)) {
      bool any_exact = false;
#pragma unroll
      for (u32 row = 0; row < BRICK_ROWS; ++row) {
        any_exact |= has_exact(words[row]);
        if (has_wide(words[row])) wide_rows |= 1 << row, words[row] = 0, prefetch_to_l1(wide_codes + row);
      }
      for_each_wide_code([&](u32, u32 code) { sum += code; });
      if (any_exact)
        for_each_wide_code([&](u32 slot, u32 code) {
          if (symbol(slot) == EXACT) exact |= Slots(1) << slot, nonzero ^= Slots(code == 0) << slot;
        });
    }
#pragma unroll
    for (const u32 word : words) byte_sum = __dp4a(word, EACH_BYTE, byte_sum);
    sum += byte_sum;

    // Runs pay while fewer than 3 codes in 8 are not zero. Low bits in a sparse brick cost its whole group a
    // field, so they must be well worth it.
    const u32 count = __popcll(nonzero);
    const bool is_sparse = brick.slots == 0 || second_pass && 8 * count < 3 * brick.slots;
    low_length = low_bits_for(is_sparse ? sum - count : sum, is_sparse ? count : brick.slots);
    if (is_sparse && sum < 3 * count + 8) low_length = 0;
    its_class = is_sparse ? count : DENSE + low_length;
    if (is_sparse) find_runs(nonzero);
    else measure_dense(words);
  }

  DEVICE void put_numbers(const Window& window, const Numbers& numbers, u32 low_at, u32 high_at) const {
    const u32* const source = its_class >= DENSE ? symbols : pairs;
    const u32 masks[] = {low_bits(numbers.even_bits), low_bits(numbers.odd_bits)};
    u32 rows = numbers.rows, next_slot = 0;
#pragma unroll 1
    for (int left = numbers.count; left > 0; left -= numbers.per_row, low_at += numbers.offset(numbers.per_row)) {
      const u32 row = pop_lowest(rows) - 1, count = min(u32(left), numbers.per_row), word = source[row];
      Codes own = codes_of(word);
      if (wide_rows) widen(own, row, next_slot);
      // Numbers beyond `count` are zero.
      u32 ones[4], highs = 0;
#pragma unroll
      for (int each = 0; each < 4; ++each) {
        ones[each] = (each > 0 ? ones[each - 1] + 1 : 0) + (own.at[each] >> numbers.length(each));
        own.at[each] &= masks[each % 2], highs |= __funnelshift_l(0, 1, ones[each]);
      }
      const u32 length = ones[3] + count - 3;
      if (ones[3] < 32 & numbers.offset(2) < 32) {
        window.put(high_at, highs & low_bits(length));
        u32 lows = own.at[0] + own.at[1] * (masks[0] + 1);
        const u32 later_lows = own.at[2] + own.at[3] * (masks[0] + 1);
        if (numbers.row_fits_a_word()) lows |= later_lows << numbers.offset(2);
        else window.put(low_at + numbers.offset(2), later_lows);
        if (lows) window.put(low_at, lows);
      } else {
#pragma unroll
        for (int each = 0; each < 4; ++each) {
          window.put(high_at + ones[each], each < count);
          window.put(low_at + numbers.offset(each), own.at[each]);
        }
      }
      high_at += length;
    }
  }

 private:
  const Brick& brick;
  const Codes* wide_codes;
  u32 *symbols, *pairs;
  u32 wide_rows = 0;

  DEVICE u32 symbol(u32 slot) const { return reinterpret_cast<const u8*>(symbols)[slot]; }
  DEVICE u32 wide_code(u32 slot) const { return reinterpret_cast<const u32*>(wide_codes)[slot]; }

  // Calls visit(slot, code) for all four slots of each wide row.
  template <class Visit>
  DEVICE void for_each_wide_code(Visit visit) const {
#pragma unroll 1
    for (u32 rows = wide_rows; rows;) {
      const u32 row = pop_lowest(rows) - 1;
      const Codes codes = wide_codes[row];
#pragma unroll
      for (u32 each = 0; each < 4; ++each) visit(4 * row + each, codes.at[each]);
    }
  }

  DEVICE void measure_dense(const u32 (&words)[BRICK_ROWS]) {
    const u32 high_mask = (0xff << min(low_length, 8u) & 0xff) * EACH_BYTE;
#pragma unroll
    for (const u32 word : words) zeros = __dp4a(word & high_mask, EACH_BYTE, zeros);
    zeros >>= low_length;
    for_each_wide_code([&](u32, u32 code) { zeros += code >> low_length; });
  }

  DEVICE void find_runs(Slots nonzero) {
    const u32 length = run_bits(its_class);
    u16* pair = reinterpret_cast<u16*>(pairs);
    u32 next_slot = 0;
    for_each_slot(nonzero, [&](u32 slot) {
      const u32 run = slot - next_slot, own = symbol(slot);
      *pair++ = run + 256 * own - 256, next_slot = slot + 1;
      zeros += (run >> length) + ((own - 1) >> low_length);
    });
    for_each_wide_code([&](u32 slot, u32 code) {
      if (code > 0) zeros += ((code - 1) >> low_length) - ((symbol(slot) - 1) >> low_length);
    });
    *pair = 0;
  }

  DEVICE void widen(Codes& own, u32 row, u32& next_slot) const {
    if (its_class >= DENSE) {
      if (wide_rows >> row & 1) own = wide_codes[row];
      return;
    }
#pragma unroll
    for (int each = 0; each < 4; each += 2) {
      next_slot += own.at[each] + 1;
      if (own.at[each + 1] >= WIDE - 1) own.at[each + 1] = wide_code(next_slot - 1) - 1;
    }
  }
};

// --- The parts of a group. Each constructor takes its room from `end`.

// As they are or as changes, whichever is shorter, after the group's flags.
class Classes {
 public:
  DEVICE Classes(u32& end, u32 own, u32 width, u32 exact_lanes) : first(from_lane(own, 0)), exact_lanes(exact_lanes) {
    const u32 change = zigzag(own - __shfl_up_sync(ALL_LANES, own, 1));  // the first lane gets its own
    const u32 sums = warp_sum(own | change << 16);
    const u32 plain_bits = min(bit_length((sums % 65536 + 8) / 64), 3u),
              change_bits = min(bit_length((sums / 65536 + 8) / 64), 3u);
    const u32 lengths = warp_sum((own >> plain_bits) + plain_bits | ((change >> change_bits) + change_bits) << 16);
    flags.has_changes = lengths / 65536 + FIRST_CLASS_BITS < lengths % 65536;
    flags.class_bits = flags.has_changes ? change_bits : plain_bits;
    flags.width = width, flags.has_exact = exact_lanes != 0;
    number = flags.has_changes ? change : own;
    end = lows_start() + 32 * flags.class_bits;
    one_at = share_out(end, (number >> flags.class_bits) + 1) + (number >> flags.class_bits);
  }

  DEVICE void put(const Window& window) const {
    if (lane() == 0) window.put(0, flags.all | flags.has_changes * first << FLAG_BITS);
    if (lane() == 0 && flags.has_exact) window.put(lows_start() - 32, exact_lanes);
    if (flags.class_bits) window.put(lows_start() + lane() * flags.class_bits, number & low_bits(flags.class_bits));
    window.put(one_at, 1);
  }

 private:
  Flags flags{};
  u32 first, exact_lanes, number, one_at;

  DEVICE u32 lows_start() const { return FLAG_BITS + FIRST_CLASS_BITS * flags.has_changes + 32 * flags.has_exact; }
};

// Two flags, the slots unless they are all, and the values unless the first stands for all. This takes its
// room each time, so that it needs no registers in between.
__device__ __noinline__ u32 put_exact(const Window window, u32 end, Slots exact, const Schedule& schedule,
                                      u32 number, const Real* array) {
  const Brick brick(schedule, number);
  const auto bits_at = [&](u32 slot) { return bits_of(array[brick.index(slot)]); };
  const Bits first = exact ? bits_at(__ffsll(exact) - 1) : 0;
  const bool is_listed = exact && __popcll(exact) < brick.slots;
  bool alike = true;
  for_each_slot(exact, [&](u32 slot) { alike &= bits_at(slot) == first; });
  const Slots stored = alike ? exact & -exact : exact;
  const u32 flags_at = share_out(end, 2, exact), slots_at = share_out(end, BRICK_SLOTS, is_listed);
  u32 at = share_out(end, 32 * REAL_WORDS * __popcll(stored));
  if (!window.spare || !exact) return end;
  window.put(flags_at, !is_listed + 2 * alike);
  if (is_listed) window.put(slots_at, exact), window.put(slots_at + 32, exact >> 32);
  for_each_slot(stored, [&](u32 slot) {
    for (u32 word = 0; word < REAL_WORDS; ++word, at += 32) window.put(at, bits_at(slot) >> 32 * word);
  });
  return end;
}

// --- The kernels.

extern "C" __global__ void __launch_bounds__(THREADS, MIN_BLOCKS)
    pack(const Real* array, u64 second_pass, const __grid_constant__ Workspace work) {
  __shared__ Held all_held[WARPS];
  Held& held = all_held[warp()];
  State& state = *known_global(work.state);
  const u32 number = blockIdx.x * THREADS + threadIdx.x, group = number / 32;
  if (number >= state.schedule.bundles() * BUNDLE_BRICKS) return;
  alignas(16) u32 words[BRICK_ROWS];
  u32 any = !second_pass;
#pragma unroll
  for (u32 row = 0; row < BRICK_ROWS; row += 4)
    vector_at<4>(words + row) = vector_at<4>(&work.symbols_at(number * BRICK_ROWS) + 32 * row);
#pragma unroll
  for (const u32 word : words) any |= word;
  if (lane() == 0) work.groups[group] = {};
  if (!any_lane(any)) return;

  const Brick brick(state.schedule, number);
  const BrickPacker packer(words, brick, work.wide_codes + number * BRICK_ROWS, held, second_pass);
  const u32 exact_lanes = lanes_where(packer.exact);
  if (!exact_lanes && !any_lane(packer.its_class)) return;
  const bool is_sparse = packer.its_class - 1 < DENSE - 1;
  const u32 sparse_bits = is_sparse ? packer.low_length : 0, width = bit_length(warp_max(sparse_bits));
  u32 end;
  const Classes classes(end, packer.its_class, width, exact_lanes);
  const u32 sparse_bits_at = share_out(end, width, is_sparse), exact_start = end;
  if (exact_lanes) {
    end = put_exact({}, end, packer.exact, state.schedule, number, array);
    if (packer.exact) atomicAdd(&state.exact_values, __popcll(packer.exact));
  }
  const Numbers numbers(brick, packer.its_class, packer.low_length);
  const u32 low_at = share_out(end, numbers.offset(numbers.count)),
            high_at = share_out(end, packer.zeros + numbers.count);

  const u32 bytes = divide_up(end, 8), size = divide_up(end, 32);
  u64 staged_at;
  if (lane() == 0) {
    staged_at = atomicAdd(&state.staged_words, u64(size));
    atomicAdd(&work.bundles[group / BUNDLE_GROUPS].bytes_and_groups, 32 * bytes + 1);
    atomicMax(&work.bundles[group / BUNDLE_GROUPS].longest, bytes);
  }
#pragma unroll 1
  for (Window window{held.window, 0}; window.first < size; window.first += WINDOW_WORDS) {
    const u32 count = min(size - window.first, WINDOW_WORDS);
#pragma unroll 1
    for (u32 word = lane(); word < count; word += 32) window.words()[word] = 0;
    __syncwarp();
    classes.put(window);
    if (width) window.put(sparse_bits_at, sparse_bits);
    if (exact_lanes) put_exact(window, exact_start, packer.exact, state.schedule, number, array);
    packer.put_numbers(window, numbers, low_at, high_at);
    __syncwarp();
    staged_at = from_lane(staged_at, 0);
    if (staged_at + size > work.staging_words) return;  // then the array will be stored verbatim
    u32* const staged = work.staging() + staged_at + window.first;
#pragma unroll 1
    for (u32 word = lane(); word < count; word += 32) staged[word] = window.words()[word];
  }
  if (lane() == 0) work.groups[group] = {bytes, u32(staged_at)};
}

// For a warp. It may read a word beyond the source's end.
DEVICE void copy_bytes(const u32* __restrict__ from, u8* __restrict__ to, u32 count) {
  const u32 lead = min(u32(-reinterpret_cast<u64>(to) % 4), count), words = (count - lead) / 4;
  const u32 odd_byte = lane() < lead ? lane() : lane() + 4 * words;
  const u8 odd = odd_byte < count ? reinterpret_cast<const u8*>(from)[odd_byte] : 0;
  if (128 * lane() < count) prefetch_to_l2(from + 32 * lane());
#pragma unroll 1
  for (u32 first = lane(); first < words; first += 4 * 32) {
    u32 batch[4];
#pragma unroll
    for (u32 each = 0, word = first; each < 4; ++each, word += 32)
      if (word < words) batch[each] = __funnelshift_r(from[word], from[word + 1], 8 * lead);
#pragma unroll
    for (u32 each = 0, word = first; each < 4; ++each, word += 32)
      if (word < words) reinterpret_cast<u32*>(to + lead)[word] = batch[each];
  }
  if (odd_byte < count) to[odd_byte] = odd;
}

// For a warp whose lanes hold the groups' lengths.
DEVICE void write_header(u8* bundle, u32 length, u32 present, u32 width) {
  const u32 bit = lane() == 31 ? 0 : FIRST_LENGTH_BIT + rank_among(present) * width;
  const u32 field = lane() == 31 ? present | width << BUNDLE_GROUPS : length;
  for (u32 word = 0, bytes = header_bytes(__popc(present), width); 4 * word < bytes; ++word) {
    const u32 all = warp_sum(word == bit / 32       ? field << bit % 32
                             : word == bit / 32 + 1 ? __funnelshift_l(field, 0, bit)
                                                    : 0);
    if (lane() < min(bytes - 4 * word, 4u)) bundle[4 * word + lane()] = all >> 8 * lane();
  }
}

// For a warp.
DEVICE void write_head(u32* payload, u32 words, const Real* array, const Schedule& schedule) {
  u8* const passes = reinterpret_cast<u8*>(payload + 1);
  if (lane() == 0) *payload = words, *reinterpret_cast<u8*>(payload + words) = FORMAT;
  if (schedule.method == LORENZO) {
    if (lane() == 0) payload[1] = LORENZO_BYTE;
    return;
  }
  for (u32 pass = lane(); pass < 4 * divide_up(schedule.passes, 4); pass += 32) {
    const Grid& grid = schedule.grids[min(pass, schedule.passes - 1)];
    passes[pass] = pass < schedule.passes ? grid.axis | grid.stencil << 2 | grid.tightening << 5 : 0;
  }
  if (lane() < REAL_WORDS) payload[anchor_word(schedule.passes) + lane()] = reinterpret_cast<const u32*>(array)[lane()];
}

// A block takes a run of bundles, with a warp for each group. It adds up the earlier bundles itself, which is
// quicker than waiting for other blocks. The second trial replaces the payload only by a shorter one.
extern "C" __global__ void __launch_bounds__(32 * BUNDLE_GROUPS, 3)
    place(const Real* array, u32* payload, u64 trial, const __grid_constant__ Workspace work) {
  __shared__ u64 sums[2];
  State& state = *known_global(work.state);
  const Schedule& schedule = state.schedule;
  const u32 bundles = schedule.bundles(), share = divide_up(bundles, gridDim.x), first = blockIdx.x * share;
  const u32 body_start = schedule.body_start;
  if (threadIdx.x < 2) sums[threadIdx.x] = 0;
  __syncthreads();
  u32 own_sums[2] = {};
#pragma unroll 4
  for (u32 bundle = threadIdx.x; bundle < bundles; bundle += blockDim.x) {
    const auto [both, longest] = work.bundles[bundle];
    const u32 words = divide_up(header_bytes(both % 32, bit_length(longest)) + both / 32, 4);
    own_sums[0] += words, own_sums[1] += bundle < first ? words : 0;
  }
  for (int each = 0; each < 2; ++each)
    if (const u32 sum = warp_sum(own_sums[each]); lane() == 0 && sum) atomicAdd(sums + each, u64(sum));
  __syncthreads();

  const u64 words = body_start + sums[0] + bundles, bytes = min(4 * words + 1, work.array_bytes());
  const bool is_verbatim = bytes == work.array_bytes();
  const bool is_best = trial == 0 || bytes < state.outcomes[0].payload_bytes;
  if (blockIdx.x == 0 && threadIdx.x == 0) {
    state.outcomes[trial] =
        is_best ? Outcome{bytes, state.exact_values, bundles, schedule.method == SPLINE} : state.outcomes[0];
    const u32 first_word = is_verbatim ? bits_of(*array) : words;
    if (is_best) *reinterpret_cast<Footer*>(payload + work.array_bytes() / 4) = {u32(bytes / 4), ~first_word};
  }
  if (!is_best) return;
  if (is_verbatim) return copy_verbatim(array, reinterpret_cast<Real*>(payload), work.values);
  if (blockIdx.x == gridDim.x - 1 && warp() == 1) write_head(payload, words, array, schedule);

  const auto record_in = [&](u32 bundle) {
    return lane() < BUNDLE_GROUPS && bundle < bundles ? work.groups[bundle * BUNDLE_GROUPS + lane()] : GroupRecord{};
  };
  u32 end_word = sums[1];
  GroupRecord next = record_in(first);
  for (u32 bundle = first; bundle < min(first + share, bundles); ++bundle) {
    const GroupRecord record = next;
    next = record_in(bundle + 1);
    const u32 present = lanes_where(record.bytes), width = bit_length(warp_max(record.bytes));
    u32 end = header_bytes(__popc(present), width);
    const u32 start = share_out(end, record.bytes), own = warp();
    u8* const to = reinterpret_cast<u8*>(payload + body_start + end_word);
    copy_bytes(work.staging() + from_lane(record.staged_at, own), to + from_lane(start, own),
               from_lane(record.bytes, own));
    end_word += divide_up(end, 4);
    if (own != bundle % BUNDLE_GROUPS) continue;
    write_header(to, record.bytes, present, width);
    if (lane() < -end % 4) to[end + lane()] = 0;
    if (lane() == 0) payload[words - bundles + bundle] = end_word;
  }
}
