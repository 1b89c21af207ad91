// The smallest and the largest finite value that each warp meets.
#include "reduction.cuh"

extern "C" __global__ void value_range(const VALUE* data, u64 count, double* results) {
  double low = infinity(), high = -infinity();
  for_each_index(count, [&](u64 i) {
    const double value = double(data[i]);
    if (isfinite(value)) low = fmin(low, value), high = fmax(high, value);
  });
  store_warp_results(results, smallest_in_warp(low), largest_in_warp(high));
}
