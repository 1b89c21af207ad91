// The sums behind statistics.py, which says what their columns are.
#include "reduction.cuh"
#include "pairs.cuh"

constexpr int LAGS = 17;  // 0 to 16
constexpr int COLUMNS = 3 + 2 * LAGS;
constexpr int BINS = 33;
constexpr int MAX_WARPS = 32;

extern "C" __global__ void correlation(const VALUE* original, const VALUE* decoded, VALUE origin,
                                       Centring centre_original, Centring centre_decoded,
                                       Centring centre_error, u64 count, double* results) {
  const Pairs pairs{original, decoded, origin};
  double xx = 0, yy = 0, xy = 0, products[LAGS] = {};
  u32 terms[LAGS] = {};
  for_each_index(count, [&](u64 i) {
    const Pair pair = pairs[i];
    if (!pair.valid()) return;
    const double x = centre_original(pair.original), y = centre_decoded(pair.decoded);
    xx += x * x, yy += y * y, xy += x * y;

    const double error = centre_error(pair.error);
#pragma unroll
    for (int lag = 0; lag < LAGS; ++lag) {
      // Neighbouring threads load the same values, so all but the first load hit the cache.
      const bool inside = i + lag < count;
      const Pair later = pairs[inside ? i + lag : i];
      if (inside && later.valid()) products[lag] += error * centre_error(later.error), ++terms[lag];
    }
  });

  double* row = row_of_warp(results, COLUMNS);
  store_total(row, xx), store_total(row + 1, yy), store_total(row + 2, xy);
#pragma unroll
  for (int lag = 0; lag < LAGS; ++lag) {
    store_total(row + 3 + lag, products[lag]);
    store_total(row + 3 + LAGS + lag, terms[lag]);
  }
}

DEVICE int bin_of(double error, double limit) {
  return min(int((error / limit + 1) * (BINS / 2.0)), BINS - 1);
}

// Each warp counts its errors into equal bins from -limit to +limit, which no error exceeds.
extern "C" __global__ void histogram(const VALUE* original, const VALUE* decoded, VALUE origin, double limit,
                                     u64 count, double* results) {
  __shared__ u32 counts_by_warp[MAX_WARPS][BINS];
  u32* counts = counts_by_warp[warp()];
  for (int bin = lane(); bin < BINS; bin += 32) counts[bin] = 0;
  __syncwarp();

  const Pairs pairs{original, decoded, origin};
  for_each_index(count, [&](u64 i) {
    const Pair pair = pairs[i];
    if (pair.valid()) atomicAdd(&counts[bin_of(pair.error, limit)], 1u);
  });
  __syncwarp();

  for (int bin = lane(); bin < BINS; bin += 32) row_of_warp(results, BINS)[bin] = counts[bin];
}
