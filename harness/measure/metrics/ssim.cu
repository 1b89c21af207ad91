// One thread per window. Gives the sum of the windows' SSIM, and their number.
#include "reduction.cuh"
#include "pairs.cuh"

constexpr u64 WINDOW = 7, STRIDE = 2;
constexpr double K1 = 0.01, K2 = 0.03;
constexpr double SMALLEST_NORMAL = 2.2250738585072014e-308, LARGEST_FINITE = 1.7976931348623157e308;

DEVICE int window_length(u64 axis) { return min(axis, WINDOW); }
DEVICE u64 windows_along(u64 axis) { return (axis - window_length(axis)) / STRIDE + 1; }

struct Window {
  Pairs pairs;
  Volumes field;
  u64 corner;

  DEVICE int size() const {
    return window_length(field.depth) * window_length(field.height) * window_length(field.width);
  }

  template <class Visit>
  DEVICE void for_each_pair(Visit visit) const {
    for (int plane = 0; plane < window_length(field.depth); ++plane)
      for (int row = 0; row < window_length(field.height); ++row) {
        const u64 start = corner + (plane * field.height + row) * field.width;
        for (int column = 0; column < window_length(field.width); ++column) visit(pairs[start + column]);
      }
  }
};

struct Moments {
  double mean_x, mean_y, variance_x, variance_y, covariance;
};

// A power of two, so that multiplying by it rounds nothing, which brings `range` near 1.
DEVICE double scale_for(double range) {
  int exponent;
  frexp(fmin(fmax(range, SMALLEST_NORMAL), LARGEST_FINITE), &exponent);
  return ldexp(1.0, -exponent);
}

// Measured from the window's first pair, so that a large offset does not cancel the variances.
DEVICE Moments moments_of(const Window& window, double scale) {
  const Pair first = window.pairs[window.corner];
  const double x0 = first.original * scale, y0 = first.decoded * scale;
  double x = 0, y = 0, xx = 0, yy = 0, xy = 0;
  window.for_each_pair([&](Pair pair) {
    const double dx = pair.original * scale - x0, dy = pair.decoded * scale - y0;
    x += dx, y += dy, xx += dx * dx, yy += dy * dy, xy += dx * dy;
  });
  const double n = window.size();
  x /= n, y /= n;
  const double origin = double(window.pairs.origin) * scale;
  return {x0 + x + origin, y0 + y + origin, xx / n - x * x, yy / n - y * y, xy / n - x * y};
}

DEVICE double luminance(const Moments& moments, double range) {
  const double unit = fmax(fmax(fabs(moments.mean_x), fabs(moments.mean_y)), range);
  const double x = moments.mean_x / unit, y = moments.mean_y / unit, k = K1 * range / unit;
  return (2 * x * y + k * k) / (x * x + y * y + k * k);
}

// With C3 = C2 / 2 the two terms are one, and need no square root.
DEVICE double contrast_and_structure(const Moments& moments, double range) {
  const double c2 = (K2 * range) * (K2 * range);
  return (2 * moments.covariance + c2) / (moments.variance_x + moments.variance_y + c2);
}

DEVICE double similarity(const Window& window, Extent extent) {
  const bool flat = extent.low == extent.high;
  const double scale = flat ? 1 : scale_for(extent.high - extent.low);
  const double range = flat ? 1 : extent.high * scale - extent.low * scale;
  const Moments moments = moments_of(window, scale);
  const double result = luminance(moments, range) * contrast_and_structure(moments, range);
  // Only decoded values that dwarf the window's range overflow, and SSIM tends to 0 for those.
  return isfinite(result) ? result : 0;
}

extern "C" __global__ void ssim(const VALUE* original, const VALUE* decoded, VALUE origin, Volumes field,
                                u64, double* results) {
  const Volumes grid{field.stack, windows_along(field.depth), windows_along(field.height),
                     windows_along(field.width)};
  double total = 0, counted = 0;
  for_each_index(grid.size(), [&](u64 i) {
    const Place at = grid.place_of(i);
    const u64 corner = field.index_of({at.volume, at.plane * STRIDE, at.row * STRIDE, at.column * STRIDE});
    const Window window{{original, decoded, origin}, field, corner};
    Extent extent;
    bool valid = true;
    window.for_each_pair([&](Pair pair) { extent.include(pair.original), valid &= pair.valid(); });
    if (valid) total += similarity(window, extent), counted += 1;
  });
  store_warp_results(results, total_in_warp(total), total_in_warp(counted));
}
