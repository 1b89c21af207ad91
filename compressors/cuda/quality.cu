// Compares a reconstruction with its original. verify.py says what the four results are.
#include "reduction.cuh"

template <class Integer>
DEVICE double wide_distance(Integer x, Integer y) { return double(u64(max(x, y)) - u64(min(x, y))); }

// A double cannot hold every 64-bit integer, so those are subtracted first.
DEVICE double distance(long long x, long long y) { return wide_distance(x, y); }
DEVICE double distance(u64 x, u64 y) { return wide_distance(x, y); }

template <class T>
DEVICE double distance(T before, T after) {
  const double x = double(before), y = double(after);
  if (x == y || (isnan(x) && isnan(y))) return 0;
  return isfinite(x) && isfinite(y) ? fabs(x - y) : infinity();
}

extern "C" __global__ void quality(const VALUE* original, const VALUE* decoded, double scale, u64 count,
                                   double* results) {
  double largest = 0, squares = 0, finite = 0, changed = 0;
  for_each_index(count, [&](u64 i) {
    const VALUE before = original[i], after = decoded[i];
    const double error = distance(before, after);
    largest = fmax(largest, error);
    squares += (error / scale) * (error / scale);
    finite += isfinite(double(before));
    changed += bits_of(before) != bits_of(after);
  });
  store_warp_results(results, largest_in_warp(largest), total_in_warp(squares), total_in_warp(finite),
                     total_in_warp(changed));
}
