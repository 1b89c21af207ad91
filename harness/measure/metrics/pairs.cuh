// Original and decoded values side by side. pairs.py is the host's side.
#pragma once
#include "reduction.cuh"

template <class T>
DEVICE double difference(T a, T b) { return double(a) - double(b); }

// A double cannot hold every 64-bit integer, so those are subtracted first.
DEVICE double difference(u64 a, u64 b) { return a < b ? -double(b - a) : double(a - b); }
DEVICE double difference(long long a, long long b) {
  return a < b ? -double(u64(b) - u64(a)) : double(u64(a) - u64(b));
}

struct Pair {
  double original, decoded, error;

  // False if either value is NaN or infinite. Every metric leaves such pairs out.
  DEVICE bool valid() const { return isfinite(error); }
};

struct Pairs {
  const VALUE *original, *decoded;
  VALUE origin;  // 0 for all but 64-bit integers

  DEVICE double from_origin(VALUE value) const {
    return sizeof(VALUE) == 8 ? difference(value, origin) : double(value);
  }

  DEVICE Pair operator[](u64 i) const {
    const VALUE x = original[i], y = decoded[i];
    return {from_origin(x), from_origin(y), difference(y, x)};
  }
};

struct Extent {
  double low = infinity(), high = -infinity();

  DEVICE void include(double value) { low = fmin(low, value), high = fmax(high, value); }
};

struct Centring {
  double middle, scale, mean;

  DEVICE double operator()(double value) const { return (value - middle) * scale - mean; }
};

struct Place {
  u64 volume, plane, row, column;
};

// A stack of volumes, in C order.
struct Volumes {
  u64 stack, depth, height, width;

  DEVICE u64 size() const { return stack * depth * height * width; }

  DEVICE u64 index_of(Place at) const {
    return ((at.volume * depth + at.plane) * height + at.row) * width + at.column;
  }

  DEVICE Place place_of(u64 index) const {
    const u64 rows = index / width, planes = rows / height;
    return {planes / depth, planes % depth, rows % height, index % width};
  }
};

// This warp's row of results, for kernels with too many columns for store_warp_results.
DEVICE double* row_of_warp(double* table, int columns) {
  return table + (blockIdx.x * blockDim.x + threadIdx.x) / 32 * columns;
}

DEVICE void store_total(double* cell, double value) {
  const double total = total_in_warp(value);
  if (lane() == 0) *cell = total;
}
