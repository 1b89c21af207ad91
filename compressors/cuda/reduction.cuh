// Reductions that end at the warp: the host adds up the rest, always in the same order.
// reduction.py launches them, and defines VALUE as the arrays' element type.
#pragma once
#include "warp.cuh"

struct Half {
  u16 bits;

  DEVICE explicit operator double() const {
    double value;
    asm("cvt.f64.f16 %0, %1;" : "=d"(value) : "h"(bits));
    return value;
  }
};

template <int Bytes> struct Unsigned;
template <> struct Unsigned<1> { using Type = u8; };
template <> struct Unsigned<2> { using Type = u16; };
template <> struct Unsigned<4> { using Type = u32; };
template <> struct Unsigned<8> { using Type = u64; };

template <class T>
DEVICE u64 bits_of(const T& value) {
  return reinterpret_cast<const typename Unsigned<sizeof(T)>::Type&>(value);
}

DEVICE double infinity() { return __longlong_as_double(0x7ff0000000000000); }

template <class Visit>
DEVICE void for_each_index(u64 count, Visit visit) {
#pragma unroll 4
  for (u64 i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x) visit(i);
}

DEVICE double smallest_in_warp(double value) {
  return warp_reduce(value, [](double a, double b) { return fmin(a, b); });
}
DEVICE double largest_in_warp(double value) {
  return warp_reduce(value, [](double a, double b) { return fmax(a, b); });
}
DEVICE double total_in_warp(double value) {
  return warp_reduce(value, [](double a, double b) { return a + b; });
}

template <class... Results>
DEVICE void store_warp_results(double* table, Results... results) {
  double* row = table + (blockIdx.x * blockDim.x + threadIdx.x) / 32 * sizeof...(results);
  if (lane() == 0) ((*row++ = results), ...);
}
