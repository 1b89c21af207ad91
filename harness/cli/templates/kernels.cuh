// Example's kernels. A warp takes a block of 256 values, rounds each to a multiple of twice the bound, and
// stores the codes, less their smallest, as bit planes. A block that would miss the bound keeps its bits.
#pragma once

using u32 = unsigned int;
using u64 = unsigned long long;

constexpr int ROWS = 8, BLOCK_VALUES = 32 * ROWS;
constexpr u32 ALL_LANES = 0xffffffff, EXACT = 32;

// The payload is one of these for each block, and then the blocks' planes in any order.
struct Block {
  u64 first_word;
  int smallest;
  u32 planes;
};

__device__ inline u32 lane() { return threadIdx.x % 32; }
__device__ inline u64 block_number() { return (u64(blockIdx.x) * blockDim.x + threadIdx.x) / 32; }
__device__ inline u64 blocks_in(u64 count) { return (count + BLOCK_VALUES - 1) / BLOCK_VALUES; }
__device__ inline u64 index_in_row(int row) { return block_number() * BLOCK_VALUES + 32 * row + lane(); }
__device__ inline float dequantise(int code, double bound) { return float(code * (2 * bound)); }

// NaN, overflow and rounding can all miss the bound, so test what the decoder will give.
__device__ inline bool keeps_bound(float value, int code, double bound) {
  const u32 magnitude = __float_as_uint(value) << 1;
  const bool subnormal = magnitude != 0 && magnitude < (1u << 24);  // a compiler may flush those to zero
  return !subnormal && fabs(double(dequantise(code, bound)) - double(value)) <= bound;
}

__device__ inline int smallest_in_warp(int value) {
  for (int step = 16; step > 0; step /= 2) value = min(value, __shfl_xor_sync(ALL_LANES, value, step));
  return value;
}

// Gives the warp room for so many words. `progress` counts the words and, above them, the thread blocks that
// have come by. The last of those knows the payload's size, and leaves `progress` at zero for the next call.
__device__ inline u64 reserve_words(u32 words, u64 table_bytes, u64* progress, u64* size) {
  constexpr u64 ONE_THREAD_BLOCK = 1ull << 36;
  __shared__ u32 total;
  __shared__ u64 first;
  if (threadIdx.x == 0) total = 0;
  __syncthreads();
  const u32 own_start = lane() == 0 ? atomicAdd(&total, words) : 0;
  __syncthreads();
  if (threadIdx.x == 0) {
    const u64 before = atomicAdd(progress, ONE_THREAD_BLOCK + total);
    first = before % ONE_THREAD_BLOCK;
    if (before / ONE_THREAD_BLOCK == gridDim.x - 1) *size = table_bytes + 4 * (first + total), *progress = 0;
  }
  __syncthreads();
  return first + __shfl_sync(ALL_LANES, own_start, 0);
}

extern "C" __global__ void encode_blocks(const float* data, u64 count, double bound, Block* blocks,
                                         u64* progress, u64* size) {
  float values[ROWS];
  int codes[ROWS], smallest = 0x7fffffff, largest = -0x7fffffff;
  bool kept = true;
  for (int row = 0; row < ROWS; ++row) {
    values[row] = data[min(index_in_row(row), count - 1)];
    codes[row] = __double2int_rn(fmin(fmax(values[row] * (0.5 / bound), -1e9), 1e9));
    kept &= keeps_bound(values[row], codes[row], bound);
    smallest = min(smallest, codes[row]), largest = max(largest, codes[row]);
  }
  Block block{0, smallest_in_warp(smallest), EXACT};
  if (__all_sync(ALL_LANES, kept)) block.planes = 32 - __clz(-smallest_in_warp(-largest) - block.smallest);
  const bool idle = block_number() >= blocks_in(count);
  const u64 table_bytes = sizeof(Block) * blocks_in(count);
  block.first_word = reserve_words(idle ? 0 : ROWS * block.planes, table_bytes, progress, size);
  if (idle) return;
  if (lane() == 0) blocks[block_number()] = block;
  u32* words = reinterpret_cast<u32*>(blocks + blocks_in(count)) + block.first_word;
  for (int row = 0; row < ROWS; ++row) {
    const u32 bits = block.planes == EXACT ? __float_as_uint(values[row]) : codes[row] - block.smallest;
    u32 own_plane = 0;
    for (u32 plane = 0; plane < block.planes; ++plane) {
      const u32 word = __ballot_sync(ALL_LANES, bits >> plane & 1);
      if (plane == lane()) own_plane = word;
    }
    if (lane() < block.planes) words[row * block.planes + lane()] = own_plane;
  }
}

extern "C" __global__ void decode_blocks(const Block* blocks, u64 count, double bound, float* out) {
  if (block_number() >= blocks_in(count)) return;
  const Block block = blocks[block_number()];
  const u32* words = reinterpret_cast<const u32*>(blocks + blocks_in(count)) + block.first_word;
  for (int row = 0; row < ROWS && index_in_row(row) < count; ++row) {
    u32 bits = 0;
    for (u32 plane = 0; plane < block.planes; ++plane) bits |= (*words++ >> lane() & 1) << plane;
    out[index_in_row(row)] =
        block.planes == EXACT ? __uint_as_float(bits) : dequantise(block.smallest + int(bits), bound);
  }
}
