// Sums of products of centred values. correlation.py says what the columns are.
#include "reduction.cuh"
#include "pairs.cuh"

constexpr int LAGS = 17;  // 0 to 16
constexpr int COLUMNS = 3 + 2 * LAGS;

extern "C" __global__ void correlation(const VALUE* original, const VALUE* decoded, Centring centre_original,
                                       Centring centre_decoded, Centring centre_error, u64 count,
                                       double* results) {
  const Pairs pairs{original, decoded};
  double xx = 0, yy = 0, xy = 0, products[LAGS] = {};
  u32 terms[LAGS] = {};
  for_each_index(count, [&](u64 i) {
    const Pair pair = pairs[i];
    if (!pair.counts()) return;
    const double x = centre_original(pair.original), y = centre_decoded(pair.decoded);
    xx += x * x, yy += y * y, xy += x * y;

    const double error = centre_error(pair.error());
#pragma unroll
    for (int lag = 0; lag < LAGS; ++lag) {
      // Neighbouring threads load the same values, so all but the first load hit the cache.
      const bool inside = i + lag < count;
      const Pair later = pairs[inside ? i + lag : i];
      if (inside && later.counts()) products[lag] += error * centre_error(later.error()), ++terms[lag];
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
