// The two smallest and the two largest distinct finite values that each warp meets.
#include "reduction.cuh"

struct TwoSmallest {
  double first = infinity(), second = infinity();

  DEVICE void add(double value) {
    if (value != first) second = fmin(second, fmax(first, value));
    first = fmin(first, value);
  }

  DEVICE TwoSmallest in_warp() const {
    const double smallest = smallest_in_warp(first);
    return {smallest, smallest_in_warp(first == smallest ? second : first)};
  }
};

extern "C" __global__ void extremes(const VALUE* data, u64 count, double* results) {
  TwoSmallest values, negated;
  for_each_index(count, [&](u64 i) {
    const double value = double(data[i]);
    if (isfinite(value)) values.add(value), negated.add(-value);
  });
  const TwoSmallest low = values.in_warp(), high = negated.in_warp();
  store_warp_results(results, low.first, low.second, -high.second, -high.first);
}
