// Compares a reconstruction with its original. verify.py says what the six results are.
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

DEVICE double next_up(double positive) { return __longlong_as_double(__double_as_longlong(positive) + 1); }

// The error as a share of the value, rounded up, so that comparing it with a bound is exact.
DEVICE double share(double error, double size, double decoded_size) {
  if (error == 0 || isinf(error)) return error;
  // The subtraction was exact unless the error is over half of the value.
  if (size - error > decoded_size) error = next_up(error);
  const double quotient = error / size;
  // The sign of the remainder survives even if it underflows.
  return isfinite(quotient) && signbit(fma(quotient, size, -error)) ? next_up(quotient) : quotient;
}

extern "C" __global__ void quality(const VALUE* original, const VALUE* decoded, double scale, u64 count,
                                   double* results) {
  double largest = 0, largest_share = 0, squares = 0, finite = 0, changed = 0, sign_changes = 0;
  for_each_index(count, [&](u64 i) {
    const VALUE before = original[i], after = decoded[i];
    const double x = double(before), y = double(after), error = distance(before, after);
    largest = fmax(largest, error);
    largest_share = fmax(largest_share, share(error, fabs(x), fabs(y)));
    squares += (error / scale) * (error / scale);
    finite += isfinite(x);
    changed += bits_of(before) != bits_of(after);
    sign_changes += isfinite(x) && ((x > 0) != (y > 0) || (x < 0) != (y < 0));
  });
  store_warp_results(results, largest_in_warp(largest), largest_in_warp(largest_share), total_in_warp(squares),
                     total_in_warp(finite), total_in_warp(changed), total_in_warp(sign_changes));
}
