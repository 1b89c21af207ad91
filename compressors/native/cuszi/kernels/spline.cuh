// The spline predictor's arithmetic. reference/predictors.py has the same roundings.
#pragma once
#include "grid.cuh"

constexpr int MANTISSA_BITS = sizeof(Real) == 4 ? 23 : 52;

// See `SplineSteps` in ../layout.py. Unless IS_SCALED, the scale is 1.
struct Steps {
  Real step, inverse_step, limit, coarse_from, scale, tame_below;

  DEVICE Real in_steps(Real difference) const { return (IS_SCALED ? difference * scale : difference) * inverse_step; }

  // Where the type's values lie nearly as far apart as the bound, rounding to them would break it, unless a
  // step is an odd number of them.
  DEVICE Steps narrowed(Real known) const {
    if (!(fabs(known) >= coarse_from)) return *this;
    const Real power = real_of(bits_of(fabs(known)) >> MANTISSA_BITS << MANTISSA_BITS);
    const Real spacing = power * (Real(1) / (1ull << MANTISSA_BITS));
    const Real widest = (2 * fmax(ceil(limit / spacing), Real(1)) - 1) * spacing;
    const Real inverse = 1 / (IS_SCALED ? widest * scale : widest);
    return widest < step ? Steps{widest, inverse, limit, coarse_from, scale, tame_below} : *this;
  }
};

// --- Predicting.

// Linear, not-a-knot cubic, natural cubic, a sharper one, and a copy.
struct Stencil {
  Real of_slope, of_curvature;
};
__constant__ const Stencil WEIGHTS[] = {{.5, 0}, {.5, 1. / 16}, {.5, 3. / 40}, {.5, 1. / 10}, {0, 0}};

// `line` holds known points from `cell` - 1 on. Beyond its ends, it continues straight on.
template <int Length>
DEVICE void extend(Real (&line)[Length], u32 cell, u32 known) {
  if (cell == 0) line[0] = known > 1 ? line[1] + (line[1] - line[2]) : line[1];
  if (known - cell >= Length - 1) return;
#pragma unroll
  for (int each = 2; each < Length; ++each)
    if (each > known - cell) line[each] = line[each - 1] + (line[each - 1] - line[each - 2]);
}

// Predicts the point between line[1] and line[2]. In this form a constant is predicted exactly.
DEVICE Real smooth(const Real* line, const Stencil& stencil) {
  const Real curvature = (line[1] - line[0]) - (line[3] - line[2]);
  return line[1] + (stencil.of_slope * (line[2] - line[1]) + stencil.of_curvature * curvature);
}

// Beside NaN, infinities and fill values, the smaller of the two nearest points stands in.
DEVICE Real tamed(Real predicted, const Real* line, const Steps& steps) {
  const Real left = line[1], right = line[2], curvature = (left - line[0]) - (line[3] - right);
  const bool takes_right = fabs(right) < fabs(left) | (left != left & right == right);
  return fabs(right - left) + fabs(curvature) < steps.tame_below ? predicted : takes_right ? right : left;
}

// With KEEP_SIGN, a zero beside small values then needs no code.
DEVICE Real snapped(Real predicted, const Steps& steps) {
  return KEEP_SIGN && fabs(predicted) < steps.limit / 2 ? 0 : predicted;
}

// --- Correcting. A code is the steps from the value to its prediction, so a zero leaves even -0 as it is.

constexpr Real SLACK = 1. / 512;

DEVICE Real sign_of(Real value) { return value > 0 ? 1 : value < 0 ? -1 : 0; }

// With KEEP_SIGN, the values beyond zero are whole steps from it, and the first is zero itself.
DEVICE Real correct(Real predicted, Real code, const Steps& steps) {
  const Real decoded = predicted - code * steps.step, side = sign_of(predicted);
  const Real short_of_zero = steps.in_steps(decoded * side) - SLACK;
  const bool is_beyond = KEEP_SIGN && side != 0 & code != 0 & short_of_zero < 0;
  return is_beyond ? ceil(short_of_zero) * side * steps.step + 0 : decoded;
}

// For any prediction: a code of zero leaves the bits of a NaN as they are too.
DEVICE Real decode_point(Real predicted, u32 code, const Steps& steps) {
  return code == 0 ? predicted : correct(predicted, int(unzigzag(code)), steps);
}

// The encoder's attempt at one point.
struct Correction {
  // Adding this rounds to an integer, and leaves it in the low bits of the sum.
  static constexpr Real ROUNDER = Real(3ull << (MANTISSA_BITS - 1));

  Real original, predicted, rounded, decoded;

  DEVICE void attempt(const Steps& steps) {
    // Aims at the middle of what `correct` moves to the wanted value.
    const Real side = sign_of(predicted), whole = rint(steps.in_steps(original));
    const bool is_beyond = KEEP_SIGN && side != 0 & original * side <= 0;
    const Real target = is_beyond ? (whole - side * (Real(.5) - SLACK)) * steps.step : original;
    rounded = steps.in_steps(predicted - target) + ROUNDER;
    decoded = correct(predicted, rounded - ROUNDER, steps);
  }

  DEVICE bool passes(const Steps& steps, Real end_of_codes) const {
    const bool keeps_sign = decoded == 0 | sign_of(decoded) == sign_of(original);
    return fabs(original - decoded) < steps.limit & fabs(rounded - ROUNDER) < end_of_codes & (keeps_sign | !KEEP_SIGN);
  }

  // Falls back on the original if need be. Returns whether that must be stored.
  DEVICE bool settle(const Steps& steps, u32& code) {
    const bool kept = passes(steps, MAX_CODE);
    code = kept ? zigzag_small(u32(bits_of(rounded)) - u32(bits_of(ROUNDER))) : 0;
    if (!kept) decoded = original;
    return !kept & bits_of(original) != bits_of(predicted);
  }
};
