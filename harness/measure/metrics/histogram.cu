// Each warp counts its errors into equal bins from -limit to +limit, which no error exceeds.
#include "reduction.cuh"
#include "pairs.cuh"

constexpr int BINS = 33;
constexpr int MAX_WARPS = 32;

DEVICE int bin_of(double error, double limit) {
  return min(int((error / limit + 1) * (BINS / 2.0)), BINS - 1);
}

extern "C" __global__ void histogram(const VALUE* original, const VALUE* decoded, double limit, u64 count,
                                     double* results) {
  __shared__ u32 counts_by_warp[MAX_WARPS][BINS];
  u32* counts = counts_by_warp[warp()];
  for (int bin = lane(); bin < BINS; bin += 32) counts[bin] = 0;
  __syncwarp();

  const Pairs pairs{original, decoded};
  for_each_index(count, [&](u64 i) {
    const Pair pair = pairs[i];
    if (pair.counts()) atomicAdd(&counts[bin_of(pair.error(), limit)], 1u);
  });
  __syncwarp();

  for (int bin = lane(); bin < BINS; bin += 32) row_of_warp(results, BINS)[bin] = counts[bin];
}
