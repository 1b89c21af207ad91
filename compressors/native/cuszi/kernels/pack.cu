// The entropy coder. Its kernels measure the bricks and then the bundles, place and start the bundles, and
// write the bricks. The first and the last do nearly all the work, with a thread for each brick.
#include "pack_brick.cuh"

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
