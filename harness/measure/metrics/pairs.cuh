// An original value with its reconstruction. pairs.py and centring.py are the host's side.
#pragma once
#include "reduction.cuh"

struct Pair {
  double original, decoded;

  DEVICE double error() const { return decoded - original; }
  // False if either value is NaN or infinite. Every metric leaves such pairs out.
  DEVICE bool counts() const { return isfinite(error()); }
};

struct Pairs {
  const VALUE *original, *decoded;

  DEVICE Pair operator[](u64 i) const { return {double(original[i]), double(decoded[i])}; }
};

struct Extent {
  double low = infinity(), high = -infinity();

  DEVICE void include(double value) { low = fmin(low, value), high = fmax(high, value); }
};

struct Centring {
  double middle, scale, mean;

  DEVICE double operator()(double value) const { return (value - middle) * scale - mean; }
};

// This warp's row of results, for kernels with too many columns for store_warp_results.
DEVICE double* row_of_warp(double* table, int columns) {
  return table + (blockIdx.x * blockDim.x + threadIdx.x) / 32 * columns;
}

DEVICE void store_total(double* cell, double value) {
  const double total = total_in_warp(value);
  if (lane() == 0) *cell = total;
}
