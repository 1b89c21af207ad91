// The three smallest and the three largest distinct finite values that each warp meets.
#include "reduction.cuh"

struct ThreeSmallest {
  double first = infinity(), second = infinity(), third = infinity();

  DEVICE void add(double value) {
    if (value >= third || value == first || value == second) return;
    third = fmax(second, value);
    second = fmin(second, fmax(first, value));
    first = fmin(first, value);
  }

  // Returns the smallest in the whole warp, and removes it from every lane that has it.
  DEVICE double take_smallest() {
    const double smallest = smallest_in_warp(first);
    if (first == smallest) first = second, second = third, third = infinity();
    return smallest;
  }

  DEVICE ThreeSmallest in_warp() { return {take_smallest(), take_smallest(), take_smallest()}; }
};

extern "C" __global__ void extremes(const VALUE* data, u64 count, double* results) {
  ThreeSmallest values, negated;
  for_each_index(count, [&](u64 i) {
    const double value = double(data[i]);
    if (isfinite(value)) values.add(value), negated.add(-value);
  });
  const ThreeSmallest low = values.in_warp(), high = negated.in_warp();
  store_warp_results(results, low.first, low.second, low.third, -high.third, -high.second, -high.first);
}
