// The entropy coder. Its kernels measure the bricks and then the bundles, place and start the bundles, and
// write the bricks. The first and the last do nearly all the work, with a thread for each brick.
// reference/coder.py writes the same bits.
#include "brick.cuh"

// --- Codes one thread's brick.
//
// Each brick has the Golomb code that fits its mean, which is the Huffman code of a geometric
// distribution. Such a code spends at least a bit on every symbol, so the second pass replaces the zeros of
// quiet bricks by the lengths of their runs, and drops empty bricks altogether.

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

// --- The kernels.

// Ordered by bundle, position in the chunk, and chunk.
struct BrickRecord {
  u32 mode : 6, has_exact : 1;
  u32 is_kept : 1;  // a chunk ends with its last brick that holds anything
  u32 bits : 24;    // first its length without the header, then its start in the chunk
};

DEVICE BrickRecord& record_of(const Workspace& work, u32 chunk, u32 position) {
  const u32 number = (chunk / 32 * CHUNK_BRICKS + position) * 32 + chunk % 32;
  return reinterpret_cast<BrickRecord*>(work.bricks)[number];
}

// For the kernels with a thread for each brick.
DEVICE u32 own_chunk() { return thread_number() / (32 * CHUNK_BRICKS) * 32 + lane(); }
DEVICE u32 own_position() { return thread_number() / 32 % CHUNK_BRICKS; }

// The same in every lane but for `length_bit` and `first_bit`, which are those of the lane's chunk.
struct BundleLayout {
  u32 present, width, length_bit, first_bit, words;

  DEVICE explicit BundleLayout(u32 bits) : present(lanes_where(bits > 0)), width(bit_length(warp_max(bits))) {
    const u32 end = FIRST_LENGTH_BIT + __popc(present) * width + warp_scan(bits);
    length_bit = FIRST_LENGTH_BIT + rank_among(present) * width;
    first_bit = end - bits;
    words = present ? (from_lane(end, 31) + 31) / 32 : 0;
  }
};

DEVICE bool is_verbatim(const Workspace& work) { return work.status->payload_bytes == array_bytes(work); }

DEVICE u32* bundle_words(u8* payload, const Workspace& work, u32 bundle) {
  return reinterpret_cast<u32*>(payload + body_start(work)) + (bundle > 0 ? work.bundle_ends[bundle - 1] : 0);
}

extern "C" __global__ void __launch_bounds__(THREADS)
    measure_bricks(const Real* array, u64 second_pass, const __grid_constant__ Workspace work) {
  const Brick brick(work, own_chunk(), own_position());
  BrickRecord record{};
  if (brick.valid) {
    const BrickPacker packer(brick, array, work);
    const u32 mode = packer.best_mode(second_pass);
    BitCounter counter;
    packer.put(counter, mode);
    record = {mode, packer.has_exact(), false, counter.bits};
  }
  record_of(work, own_chunk(), own_position()) = record;
}

extern "C" __global__ void __launch_bounds__(THREADS)
    measure_bundles(const __grid_constant__ Workspace work) {
  const u32 chunk = thread_number();
  if (chunk / 32 >= work.bundles) return;
  BrickRecord records[CHUNK_BRICKS];
  u32 kept = 0;
#pragma unroll
  for (u32 each = 0; each < CHUNK_BRICKS; ++each) {
    records[each] = record_of(work, chunk, each);
    if (records[each].bits > 0) kept = each + 1;
  }
  BitCounter counter;
#pragma unroll
  for (u32 each = 0; each < CHUNK_BRICKS; ++each) {
    if (each == kept) break;
    const BrickRecord record = records[each];
    record_of(work, chunk, each) = {record.mode, record.has_exact, true, counter.bits};
    put_brick_header(counter, each > 0 ? records[each - 1].mode : EMPTY, record.mode, record.has_exact);
    counter.bits += record.bits;
  }
  work.chunk_bits[chunk] = counter.bits;
  const BundleLayout layout(counter.bits);
  if (lane() == 0) work.bundle_ends[chunk / 32] = layout.words;
}

// One block turns the bundles' sizes into their ends. These overflow only if the array is stored verbatim.
extern "C" __global__ void __launch_bounds__(1024)
    place_bundles(const Real* array, u8* payload, const __grid_constant__ Workspace work) {
  __shared__ u32 warp_words[32];
  u64 total = 0;
  for (u32 first = 0; first < work.bundles; first += 1024) {
    const u32 bundle = first + threadIdx.x;
    const u32 in_warp = warp_scan(bundle < work.bundles ? work.bundle_ends[bundle] : 0);
    if (lane() == 31) warp_words[threadIdx.x / 32] = in_warp;
    __syncthreads();
    const u32 before = warp_sum(lane() < threadIdx.x / 32 ? warp_words[lane()] : 0);
    if (bundle < work.bundles) work.bundle_ends[bundle] = total + before + in_warp;
    total += warp_sum(warp_words[lane()]);
    __syncthreads();
  }
  if (threadIdx.x > 0) return;
  const u64 bytes = work.status->payload_bytes = min(body_start(work) + 4 * total, array_bytes(work));
  if (body_start(work) >= array_bytes(work)) return;  // always verbatim
  const u32 checked = bytes == array_bytes(work) ? Footer::checked_word(array, work) : total;
  *reinterpret_cast<Footer*>(payload + array_bytes(work)) = {u32(bytes / 4), ~checked};
}

DEVICE void write_field(u32* words, u32 first_bit, u32 value, u32 length) {
  BitWriter writer(words, first_bit);
  writer.put(value, length);
  writer.finish();
}

// Writes the index and the bundles' headers, and zeroes the rest.
extern "C" __global__ void __launch_bounds__(THREADS)
    start_bundles(u8* payload, const __grid_constant__ Workspace work) {
  const u32 chunk = thread_number(), bundle = chunk / 32;
  if (bundle >= work.bundles || is_verbatim(work)) return;
  if (lane() == 0) reinterpret_cast<u32*>(payload + work.index_start)[bundle] = work.bundle_ends[bundle];
  const u32 bits = work.chunk_bits[chunk];
  const BundleLayout layout(bits);
  work.chunk_bits[chunk] = layout.first_bit;
  u32* words = bundle_words(payload, work, bundle);
  for (u32 word = lane(); word < layout.words; word += 32) words[word] = word == 0 ? layout.present : 0;
  __syncwarp();
  if (lane() == 0) write_field(words, 32, layout.width, WIDTH_BITS);
  if (bits > 0) write_field(words, layout.length_bit, bits, layout.width);
}

extern "C" __global__ void __launch_bounds__(THREADS)
    write_bricks(const Real* array, u8* payload, const __grid_constant__ Workspace work) {
  const u32 chunk = own_chunk(), position = own_position();
  const BrickRecord record = record_of(work, chunk, position);
  const u32 previous_mode = position > 0 ? record_of(work, chunk, position - 1).mode : EMPTY;
  BitWriter writer(bundle_words(payload, work, chunk / 32), work.chunk_bits[chunk] + record.bits);
  if (is_verbatim(work)) return copy_verbatim(array, reinterpret_cast<Real*>(payload), work.values);
  if (!record.is_kept) return;
  put_brick_header(writer, previous_mode, record.mode, record.has_exact);
  if (record.mode != EMPTY || record.has_exact)
    BrickPacker(Brick(work, chunk, position), array, work).put(writer, record.mode);
  writer.finish();
}
