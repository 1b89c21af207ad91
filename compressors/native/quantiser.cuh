// Values to integer codes and back. quantiser.py repeats this arithmetic bit for bit.
#pragma once
#ifdef __CUDACC__  // on the host, cpp/steps.hpp stands in
#include "warp.cuh"
#endif

template <class T>
struct Quantiser;

// Adding 1.5 * 2^23 rounds to an integer and leaves it in the low bits of the sum, with no trip
// through the slow conversion unit. A code is the bits of that sum.
template <>
struct Quantiser<float> {
  float step, inverse_step, limit;

  static constexpr float ROUNDER = 12582912.0f;
  static constexpr u32 ZERO = 0x4b400000;

  // Forcing the exponent makes a value beyond 2^22 steps fail the bound check.
  DEVICE u32 code(float value) const {
    return select_bits(0x007fffff, __float_as_uint(__fmaf_rn(value, inverse_step, ROUNDER)), ZERO);
  }
  // The step's two low bits are clear, so ROUNDER * step is exact and this rounds only once.
  DEVICE float value(u32 code) const {
    return __fmaf_rn(__uint_as_float(code), step, __fmul_rn(-ROUNDER, step));
  }
};

template <>
struct Quantiser<double> {
  double step, inverse_step, limit;

  static constexpr double ROUNDER = 6755399441055744.0;  // 1.5 * 2^52
  static constexpr u32 ZERO = 0;

  DEVICE u32 code(double value) const {
    return __double2loint(__dadd_rn(__dmul_rn(value, inverse_step), ROUNDER));
  }
  DEVICE double value(u32 code) const { return __dmul_rn(double(int(code)), step); }
};

// Strict, because the difference is rounded; and false for NaN.
template <class T>
DEVICE bool keeps_bound(const Quantiser<T>& quantiser, T value, u32 code) {
  return fabs(value - quantiser.value(code)) < quantiser.limit;
}
