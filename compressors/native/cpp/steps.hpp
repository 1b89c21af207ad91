// The kernels' quantiser on the host, and `choose_steps` of quantiser.py, which fills it.
#pragma once
#include <algorithm>
#include <cmath>
#include <limits>
#include <type_traits>

#include "codec.hpp"

// The few names of CUDA that its scalar headers use.
// NOLINTBEGIN(bugprone-reserved-identifier)
#define DEVICE INLINE
using std::fabs;
INLINE u32 select_bits(u32 mask, u32 ones, u32 zeros) { return (ones & mask) | (zeros & ~mask); }
INLINE u32 __float_as_uint(float value) { return gpress::bit_cast<u32>(value); }
INLINE float __uint_as_float(u32 bits) { return gpress::bit_cast<float>(bits); }
INLINE u32 __double2loint(double value) { return gpress::bit_cast<u64>(value); }
INLINE float __fmaf_rn(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
INLINE float __fmul_rn(float a, float b) { return a * b; }
INLINE double __dmul_rn(double a, double b) { return a * b; }
INLINE double __dadd_rn(double a, double b) { return a + b; }
// NOLINTEND(bugprone-reserved-identifier)

#include "../quantiser.cuh"

namespace gpress {

template <class Real>
using BitsOf = std::conditional_t<sizeof(Real) == 4, u32, u64>;

// The largest Real that does not exceed a value that is not negative.
template <class Real>
Real round_down(double value) {
  const auto nearest = static_cast<Real>(value);
  return nearest > value ? std::nextafter(nearest, Real{0}) : nearest;
}

template <class Real>
Quantiser<Real> choose_steps(double bound) {
  using Limits = std::numeric_limits<Real>;
  constexpr double STEP_PER_BOUND = 2 * (1 - 0x1p-8);
  Real step = round_down<Real>(std::min(bound * STEP_PER_BOUND, std::ldexp(1.0, Limits::max_exponent - 34)));
  if (step < Limits::min()) return {0, 0, round_down<Real>(bound)};
  step = bit_cast<Real>(bit_cast<BitsOf<Real>>(step) >> 2 << 2);
  return {step, 1 / step, round_down<Real>(std::min<double>(bound, step))};
}

}  // namespace gpress
