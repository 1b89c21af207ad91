// The entropy decoder: writes every symbol, and puts the exact values in their places in the array.
// A thread takes a whole chunk, since only chunks can be found without decoding.
//
// Whatever the payload holds, every loop is bounded, and a symbol that sends a predictor to `wide_codes`
// or to the array is written only for a point of the array.
#include "brick.cuh"

constexpr u32 MIN_BLOCKS = 8;
constexpr u32 MAX_WIDTH = 20;  // no chunk is that long, and 32 such lengths cannot overflow

class ChunkUnpacker {
 public:
  DEVICE ChunkUnpacker(const BitReader& reader, Real* array, const Workspace& work)
      : reader(reader), array(array), work(work), brick(work, thread_number(), 0) {}

  // Returns whether the chunk was sound. Every lane of the warp must call this.
  DEVICE bool unpack(u32 end_bit) {
    for (u32 each = 0; each < CHUNK_BRICKS; ++each, brick.advance()) {
#pragma unroll
      for (u32 row = 0; row < BRICK_ROWS; ++row) held_rows()[row] = 0;
      if (brick.valid && sound && reader.position < end_bit) take_brick();
      __syncwarp();
      brick.for_each_row([](u32 row, u32& word) { word = held_rows()[row]; });
    }
    return sound && reader.position == end_bit;
  }

 private:
  BitReader reader;
  Real* array;
  const Workspace& work;
  Brick brick;
  u32 mode = EMPTY;
  bool sound = true;

  DEVICE void take_brick() {
    reader.read_ahead();
    u32 change = reader.take_golomb();
    const bool has_exact = change == EXACT_MARK;
    if (has_exact) change = reader.take_golomb();
    mode += unzigzag(change - (change > EXACT_MARK));
    if (mode > LAST_MODE) sound = false;
    else if (mode >= DENSE) take_dense(mode - DENSE);
    else if (mode != EMPTY) take_sparse(DENSE - mode);
    if (has_exact) take_exact();
  }

  DEVICE bool is_in_array(u32 slot) {
    sound &= (brick.valid & slot_bit(slot)) && brick.index(slot) < work.values;
    return sound;
  }

  DEVICE void hold(u32 slot, u32 code) {
    const bool wide = code >= WIDE && is_in_array(slot);
    if (wide) work.wide_codes[brick.index(slot)] = code;
    held_symbol(slot) = wide ? WIDE : min(code, WIDE - 1);
  }

  DEVICE void take_dense(u32 low_length) {
    Slots valid = brick.valid;
#pragma unroll 1
    for (u32 row = 0; row < BRICK_ROWS; ++row, valid <<= 4) {
      if (first_row(valid) == 15 && take_ordinary_row(row, low_length)) continue;
#pragma unroll 1
      for (u32 each = 0; each < __popc(first_row(valid)); ++each)
        hold(4 * row + each, reader.take_golomb(low_length));
    }
  }

  // Reads four codes at once, if they are short enough for that.
  DEVICE bool take_ordinary_row(u32 row, u32 low_length) {
    u64 bits = reader.peek_far();
    u32 codes[4], length = 0, any_zeros = 0;
#pragma unroll
    for (u32& code : codes) {
      const u32 top = bits >> 32, zeros = __clz(top), own = zeros + 1 + low_length;
      code = __funnelshift_lc(top, 0, own) + ((zeros - 1) << low_length);
      bits <<= own & 63, length += own, any_zeros |= zeros;
    }
    if (any_zeros >= UNARY_LIMIT | low_length > 32 - UNARY_LIMIT | length > 64) return false;
    reader.skip(length);
    const u32 word = held_rows()[row] = word_of(codes);
    if ((codes[0] | codes[1] | codes[2] | codes[3]) > 255 | has_wide(word)) {
#pragma unroll
      for (u32 each = 0; each < 4; ++each) hold(4 * row + each, codes[each]);
    }
    return true;
  }

  DEVICE void take_sparse(u32 low_length) {
    for (u32 slot = 0;; ++slot) {
      const u32 bits = reader.peek(), zeros = __clz(bits);
      const u32 fill = (BRICK_SLOTS - slot + low_bits(low_length)) >> low_length;
      if (zeros >= fill) return reader.skip(fill);
      const u32 length = min(zeros + 1 + low_length, 32u);
      slot += __funnelshift_lc(bits, 0, length) + ((zeros - 1) << low_length);
      reader.skip(length);
      if (slot >= BRICK_SLOTS) return void(sound = false);
      const u32 small_code = __clz(__funnelshift_lc(0, bits, length)) + 1;
      if (small_code <= UNARY_LIMIT) held_symbol(slot) = small_code, reader.skip(small_code);
      else hold(slot, reader.take_golomb() + 1);
    }
  }

  DEVICE u64 take_wide(u32 bits, bool high_first) {
    const u64 first = reader.take(32), second = bits > 32 ? reader.take(32) : 0;
    return high_first ? first << 32 | second : second << 32 | first;
  }

  DEVICE void take_exact() {
    const bool whole = reader.take(1), alike = reader.take(1);
    const Slots exact = whole ? brick.valid : take_wide(BRICK_SLOTS, true);
    const u32 first = __clzll(exact);
    u64 bits;
    for_each_slot(exact, [&](u32 slot) {
      if (slot == first || !alike) bits = take_wide(8 * sizeof(Real), false);
      if (!is_in_array(slot)) return;
      reinterpret_cast<decltype(bits_of(Real()))*>(array)[brick.index(slot)] = bits;
      if (held_symbol(slot) < WIDE) work.wide_codes[brick.index(slot)] = held_symbol(slot);
      held_symbol(slot) = EXACT;
    });
  }
};

extern "C" __global__ void __launch_bounds__(THREADS, MIN_BLOCKS)
    unpack(const u8* payload, u64 given_bytes, Real* array, const __grid_constant__ Workspace work) {
  const u32 bundle = thread_number() / 32;
  if (bundle >= work.bundles) return;
  const u32* ends = reinterpret_cast<const u32*>(payload + work.index_start);
  const u64 bytes = payload_bytes(payload, given_bytes, work), body_words = (bytes - body_start(work)) / 4;
  const bool verbatim = bytes == array_bytes(work);  // then all symbols are zero, and the result is replaced
  const u32 start = bundle > 0 ? ends[bundle - 1] : 0, end = ends[bundle];
  const bool is_last = bundle + 1 == work.bundles;
  const bool fits = bytes > 0 && start <= end && (is_last ? end == body_words : end <= body_words);
  const Words words{ends + work.bundles + start, fits && !verbatim ? end - start : 0};
  bool sound = fits || verbatim;

  const u32 present = words.at(0), width = min(words.field(32, WIDTH_BITS), MAX_WIDTH);
  const u32 length_bit = FIRST_LENGTH_BIT + rank_among(present) * width;
  const u32 bits = present >> lane() & 1 ? words.field(length_bit, width) : 0;
  const u32 end_bit = FIRST_LENGTH_BIT + __popc(present) * width + warp_scan(bits);
  const u32 needed = (from_lane(end_bit, 31) + 31) / 32;
  sound &= words.count == 0 || words.count == needed;

  __shared__ u32 rings[THREADS][BitReader::RING_WORDS + 1];
  sound &= ChunkUnpacker(BitReader(words, end_bit - bits, rings[threadIdx.x]), array, work).unpack(end_bit);
  if (!sound) work.status->damaged = true;
}

// The last step for a whole buffer, of which the host cannot know whether it holds the array verbatim.
extern "C" __global__ void __launch_bounds__(THREADS)
    restore_verbatim(const u8* buffer, u64 given_bytes, Real* array, const __grid_constant__ Workspace work) {
  if (payload_bytes(buffer, given_bytes, work) == array_bytes(work))
    copy_verbatim(reinterpret_cast<const Real*>(buffer), array, work.values);
}
