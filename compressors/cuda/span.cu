// The smallest and the largest value that each warp meets. A NaN counts as an infinity.
#include "reduction.cuh"

extern "C" __global__ void span(const VALUE* data, u64 count, double* results) {
  double low = infinity(), high = -infinity();
  for_each_index(count, [&](u64 i) {
    const double value = double(data[i]);
    low = fmin(low, value), high = isnan(value) ? infinity() : fmax(high, value);
  });
  store_warp_results(results, smallest_in_warp(low), largest_in_warp(high));
}
