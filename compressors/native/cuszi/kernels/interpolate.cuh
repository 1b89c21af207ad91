// Predicts points halfway between known ones. reference/interpolate.py repeats this bit for bit.
#pragma once
#include "quad.cuh"
#include "quantiser.cuh"

constexpr u32 STENCILS = 4;

// Of the curvature: linear, not-a-knot cubic, natural cubic, and a sharper one.
DEVICE Real stencil_weight(u32 stencil) {
  return stencil == 0 ? Real(0) : stencil == 1 ? Real(1. / 16) : stencil == 2 ? Real(3. / 40) : Real(1. / 10);
}

// `line` holds known points from `cell` - 1 on. Those beyond the ends continue straight on.
template <int Length>
DEVICE void extend(Real (&line)[Length], u32 cell, u32 known) {
  if (cell == 0) line[0] = known > 1 ? line[1] + (line[1] - line[2]) : line[1];
#pragma unroll
  for (int each = 2; each < Length; ++each)
    if (cell + each - 1 >= known) line[each] = line[each - 1] + (line[each - 1] - line[each - 2]);
}

// The four known points around a new one.
struct Neighbours {
  Real far_left, left, right, far_right;

  DEVICE Real slope() const { return right - left; }
  DEVICE Real curvature() const { return (left - far_left) + (right - far_right); }

  // In this form a constant is predicted exactly.
  DEVICE Real smooth(Real weight) const { return left + (Real(0.5) * slope() + weight * curvature()); }

  // False beside NaN, infinities and fill values.
  DEVICE bool are_tame(const Quantiser<Real>& quantiser) const {
    return fabs(slope()) + fabs(curvature()) < quantiser.step * MAX_CODE;
  }

  DEVICE Real tamer_neighbour() const {
    return fabs(right) < fabs(left) || (left != left && right == right) ? right : left;
  }

  DEVICE Real predict(Real weight, const Quantiser<Real>& quantiser) const {
    return are_tame(quantiser) ? smooth(weight) : tamer_neighbour();
  }
};

DEVICE Neighbours neighbours_from(const Real* line) { return {line[0], line[1], line[2], line[3]}; }

DEVICE Quad predict_quad(const Neighbours (&around)[4], Real weight, const Quantiser<Real>& quantiser) {
  Quad predicted;
  bool tame = true;
#pragma unroll
  for (int each = 0; each < 4; ++each) {
    predicted.at[each] = around[each].smooth(weight);
    tame &= around[each].are_tame(quantiser);
  }
  if (tame) return predicted;
#pragma unroll
  for (int each = 0; each < 4; ++each)
    if (!around[each].are_tame(quantiser)) predicted.at[each] = around[each].tamer_neighbour();
  return predicted;
}

// A code of zero leaves every bit as it is, even of a NaN.
DEVICE Real correct(Real predicted, Real code, const Quantiser<Real>& quantiser) {
  return code == 0 ? predicted : predicted + code * quantiser.step;
}
