// Adds up a hash of each word and its position, so that words which change places change the sum.
#include "reduction.cuh"

DEVICE u64 scrambled(u64 word) {
  constexpr u64 ODD = 0xd6e8feb86659fd93;
  word = (word ^ word >> 32) * ODD;
  word = (word ^ word >> 32) * ODD;
  return word ^ word >> 32;
}

extern "C" __global__ void digest(const VALUE* words, u64 count, u64* total) {
  u64 sum = 0;
  for_each_index(count, [&](u64 i) { sum += scrambled(bits_of(words[i]) ^ scrambled(i + 1)); });
  sum = warp_reduce(sum, [](u64 a, u64 b) { return a + b; });
  if (lane() == 0) atomicAdd(total, sum);
}
