// Compares a reconstruction with its original. quality.py says what the four results are.
#include "reduction.cuh"

template <int Bytes> struct Unsigned;
template <> struct Unsigned<1> { using Type = u8; };
template <> struct Unsigned<2> { using Type = u16; };
template <> struct Unsigned<4> { using Type = u32; };
template <> struct Unsigned<8> { using Type = u64; };

template <class T>
DEVICE u64 bits_of(const T& value) {
  return reinterpret_cast<const typename Unsigned<sizeof(T)>::Type&>(value);
}

extern "C" __global__ void quality(const VALUE* original, const VALUE* decoded, double scale, u64 count,
                                   double* results) {
  double largest = 0, squares = 0, finite = 0, changed = 0;
  for_each_index(count, [&](u64 i) {
    const VALUE before = original[i], after = decoded[i];
    const double x = double(before), y = double(after);
    const bool same = x == y || (isnan(x) && isnan(y));
    const double error = same ? 0 : isfinite(x) && isfinite(y) ? fabs(x - y) : infinity();
    largest = fmax(largest, error);
    squares += (error / scale) * (error / scale);
    finite += isfinite(x);
    changed += bits_of(before) != bits_of(after);
  });
  store_warp_results(results, largest_in_warp(largest), total_in_warp(squares), total_in_warp(finite),
                     total_in_warp(changed));
}
