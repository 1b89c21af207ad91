// The spline predictor's arithmetic on a vector of points, with the roundings of reference/predictors.py.
#pragma once
#include "lanes.hpp"
#include "layout.hpp"

namespace gpress::TARGET::cuszi {

// See `SplineSteps` in ../layout.py.
template <class Real>
struct Steps {
  Real step, inverse_step, limit, coarse_from, scale, tame_below;

  static Steps of(double bound) {
    using Limits = std::numeric_limits<Real>;
    const Real limit = round_down<Real>(std::min<double>(bound, Limits::max() / 4));
    const Real step = std::min(round_down<Real>(double{limit} * 2 * (1 - 0x1p-8)), std::nextafter(2 * limit, Real{0}));
    const Real scale = step < 4 * Limits::min() ? Real{0x1p64} : 1;
    const Real coarse_from = limit * static_cast<Real>(u64{1} << (MANTISSA_BITS<Real> - 7));
    return {step,  step > 0 ? 1 / (step * scale) : 0,
            limit, coarse_from,
            scale, std::min(step * MAX_CODE<Real>, Limits::max())};
  }
};

// For each tightening.
template <class Real>
using AllSteps = std::array<Steps<Real>, TIGHTENINGS>;

template <class Real>
AllSteps<Real> tighten(double bound, Steps<Real> (*steps_of)(double) = Steps<Real>::of) {
  return {steps_of(bound), steps_of(bound / 1.25), steps_of(bound / 1.5625), steps_of(bound / 1.953125),
          steps_of(bound / 2)};
}

template <class Real>
struct Stencil {
  Real of_slope, of_curvature;

  // Linear, not-a-knot cubic, natural cubic, a sharper one, and a copy.
  static Stencil numbered(int number) {
    constexpr double WEIGHTS[STENCILS][2] = {{.5, 0}, {.5, 1. / 16}, {.5, 3. / 40}, {.5, 1. / 10}, {0, 0}};
    return {static_cast<Real>(WEIGHTS[number][0]), static_cast<Real>(WEIGHTS[number][1])};
  }
};

// A line continues straight on beyond its ends.
template <class Reals>
INLINE Reals continued(Reals last, Reals second_last) {
  return last + (last - second_last);
}

// The known points around new ones.
template <class Real>
struct Around {
  using Reals = Vector<Real>;
  Reals left, right, slope, curvature;

  static INLINE Around of(Reals far_left, Reals left, Reals right, Reals far_right) {
    return {left, right, right - left, (left - far_left) - (far_right - right)};
  }

  INLINE Reals roughness() const { return magnitude(slope) + magnitude(curvature); }

  INLINE Reals smooth(const Stencil<Real>& stencil) const {
    return left + (stencil.of_slope * slope + stencil.of_curvature * curvature);
  }

  // Beside NaN, infinities and fill values, the smaller of the two nearest points stands in.
  INLINE Reals interpolate(const Stencil<Real>& stencil, Real tame_below) const {
    const auto takes_right = (magnitude(right) < magnitude(left)) | ((left != left) & (right == right));
    return roughness() < tame_below ? smooth(stencil) : takes_right ? right : left;
  }
};

// Codes are signed numbers of steps from the value to its prediction, and are kept as zigzag codes.
template <class Real>
struct Codes {
  using Reals = Vector<Real>;
  using Words = WordsFor<Real>;

  // Adding this rounds to an integer, and leaves it in the low bits of the sum.
  static constexpr auto ROUNDER = static_cast<Real>(u64{3} << (MANTISSA_BITS<Real> - 1));

  static INLINE Words from_sum(Reals sum) {
    return zigzag(__builtin_convertvector(bits_of(sum) - bit_cast<BitsOf<Real>>(ROUNDER), Words));
  }

  static INLINE Reals to_steps(Words codes) {
    return __builtin_convertvector(bit_cast<Vector<i32, sizeof codes>>(unzigzag(codes)), Reals);
  }
};

// Takes a prediction to the decoded value, in every case that the format has.
template <class Real>
class Corrector {
 public:
  using Reals = Vector<Real>;
  using Words = WordsFor<Real>;

  struct Encoded {
    Reals decoded;
    Words codes;
    u64 exact_lanes;
  };

  INLINE Corrector(const Steps<Real>& steps, bool keeps_sign, Reals predicted)
      : steps_(steps),
        keeps_sign_(keeps_sign),
        step_(broadcast(steps.step)),
        inverse_step_(broadcast(steps.inverse_step)),
        predicted_(predicted) {
    if (keeps_sign) predicted_ = magnitude(predicted) < steps.limit / 2 ? Reals{} : predicted;
  }

  // Where the type's values lie nearly as far apart as the bound, rounding to them would break it, unless a step
  // is an odd number of them. An anchor is the known point at the start of a stretch of new ones.
  INLINE void narrow(Reals anchors) {
    const auto is_coarse = magnitude(anchors) >= steps_.coarse_from;
    const Reals powers = bit_cast<Reals>(bits_of(magnitude(anchors)) >> MANTISSA_BITS<Real> << MANTISSA_BITS<Real>);
    if (!true_lanes(is_coarse)) return;
    const Reals spacing = (is_coarse ? powers : broadcast<Real>(1)) * std::numeric_limits<Real>::epsilon();
    const Reals widest = (2 * larger(ceiling(steps_.limit / spacing), broadcast<Real>(1)) - 1) * spacing;
    const auto is_narrower = is_coarse & (widest < step_);
    inverse_step_ = is_narrower ? 1 / (widest * steps_.scale) : inverse_step_;
    step_ = is_narrower ? widest : step_;
  }

  INLINE Reals decode(Words codes) const { return correct(Codes<Real>::to_steps(codes)); }

  INLINE Encoded encode(Reals original) const {
    constexpr Real ROUNDER = Codes<Real>::ROUNDER;
    Reals target = original;
    if (keeps_sign_) {  // aims at the middle of what `correct` moves to the wanted value
      const Reals side = sign_of(predicted_), whole = nearest(in_steps(original));
      const auto is_beyond = (side != 0) & (original * side <= 0);
      target = is_beyond ? (whole - side * (Real{.5} - SLACK)) * step_ : original;
    }
    const Reals sum = in_steps(predicted_ - target) + ROUNDER, decoded = correct(sum - ROUNDER);
    auto kept = (magnitude(original - decoded) < steps_.limit) & (magnitude(sum - ROUNDER) < MAX_CODE<Real>);
    if (keeps_sign_) kept &= (decoded == 0) | (sign_of(decoded) == sign_of(original));
    return {kept ? decoded : original, Codes<Real>::from_sum(kept ? sum : broadcast(ROUNDER)),
            true_lanes(~kept & (bits_of(original) != bits_of(predicted_)))};
  }

 private:
  static constexpr Real SLACK = 0x1p-9;

  static INLINE Reals sign_of(Reals values) {
    return values > 0 ? broadcast<Real>(1) : values < 0 ? broadcast<Real>(-1) : Reals{};
  }

  INLINE Reals in_steps(Reals differences) const { return differences * steps_.scale * inverse_step_; }

  // If signs are kept, the values beyond zero are whole steps from it, and the first is zero itself.
  INLINE Reals correct(Reals steps) const {
    Reals decoded = predicted_ - steps * step_;
    if (keeps_sign_) {
      const Reals side = sign_of(predicted_), short_of_zero = in_steps(decoded * side) - SLACK;
      const auto is_beyond = (side != 0) & (short_of_zero < 0);
      decoded = is_beyond ? ceiling(short_of_zero) * side * step_ + 0 : decoded;
    }
    return steps == 0 ? predicted_ : decoded;  // leaves every bit as it is, even of a NaN
  }

  const Steps<Real>& steps_;
  bool keeps_sign_;
  Reals step_, inverse_step_, predicted_;
};

}  // namespace gpress::TARGET::cuszi
