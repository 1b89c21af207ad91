// Chooses the passes from samples of the array, exactly as `tune` in reference/predictors.py does.
#pragma once
#include "stencil.hpp"

namespace gpress::TARGET::cuszi {

template <class Real>
class Tuner {
 public:
  Tuner(const Real* values, const Triple& shape, const Steps<Real>& steps)
      : values_(values),
        shape_(shape),
        steps_(steps),
        samples_(SAMPLERS * std::clamp<i64>(product(shape) / 4096, 1, 8)) {}

  // From fine to coarse, a level at a time.
  Passes choose_passes() const {
    const i64 bit = COST_PER_BIT * samples_;
    const Triple margins = product(shape_) > LARGE_ARRAY ? Triple{0, 2 * bit, bit / 4} : Triple{};
    const std::vector<Choice> choices[] = {choose_stencils(Z), choose_stencils(Y), choose_stencils(X)};
    Passes passes;
    for (Triple halvings{}, lengths = shape_; product(lengths) > 1; lengths = extents(shape_, halvings)) {
      std::array<std::pair<i64, int>, 3> ranked;
      for (int axis : {Z, Y, X})
        ranked[axis] = {may_halve(lengths, axis) ? choices[axis][halvings[axis]].cost : INT64_MAX, axis};
      std::sort(ranked.begin(), ranked.end());
      const int tightening = std::min(static_cast<int>(passes.size() / 3), TIGHTENINGS - 1);
      for (i64 rank = 0, rival = ranked[0].first; rank < 3 && ranked[rank].first <= rival + margins[rank]; ++rank) {
        const int axis = ranked[rank].second;
        passes.push_back({axis, choices[axis][halvings[axis]].stencil, tightening, halvings});
        rival = std::max(rival, choices[axis][++halvings[axis]].cost);
      }
    }
    std::reverse(passes.begin(), passes.end());
    return passes;
  }

 private:
  using Reals = Vector<Real>;
  using Sums = Vector<i32, sizeof(WordsFor<Real>)>;
  static constexpr i64 SAMPLERS = 128, COST_PER_BIT = 1024, LARGE_ARRAY = 1 << 22;
  static constexpr Real MAX_ERROR = 1 << 30;
  static constexpr float LEAST_ERROR = 1.F / 8;

  struct Choice {
    i64 cost;
    int stencil;
  };

  struct Samples {
    u32 fractions[SAMPLERS];  // of the way along the axis
    const Real* lines[SAMPLERS];
    Real near_noise[SAMPLERS], far_noise[SAMPLERS];
    // The known points around each sample, clipped to the line, and how many of them there are on either side.
    Real around[4][SAMPLERS], on_left[SAMPLERS], on_right[SAMPLERS];
    Real original[SAMPLERS];
  };

  // For each number of later passes along the axis, and one more.
  std::vector<Choice> choose_stencils(int axis) const {
    std::vector<std::array<i64, STENCILS>> costs(depths(shape_)[axis]);
    for (i64 first = 1; first <= samples_ && !costs.empty(); first += SAMPLERS) {
      Samples samples;
      place(samples, axis, first);
      for (u64 halvings = 0; halvings < costs.size(); ++halvings) {
        gather(samples, halved(shape_[axis], static_cast<i64>(halvings)), strides_of(shape_)[axis] << halvings);
        add_costs(samples, costs[halvings]);
      }
    }
    std::vector<Choice> choices;
    for (const auto& each : costs) {
      const auto least = std::min_element(each.begin(), each.end());
      choices.push_back({*least, static_cast<int>(least - each.begin())});
    }
    choices.push_back({32 * COST_PER_BIT * samples_, 0});
    return choices;
  }

  void place(Samples& samples, int axis, u32 first) const {
    constexpr u32 SAMPLE_STEPS[] = {0xD1B54A33, 0xABC98389, 0x8CB92BA7}, NOISE_STEP = 0x9E3779B1;
    for (u32 each = 0, number = first; each < SAMPLERS; ++each, ++number) {
      Triple point{};
      for (int other : {Z, Y, X})
        point[other] = other == axis ? 0 : part_of(shape_[other], number * SAMPLE_STEPS[other]);
      samples.fractions[each] = number * SAMPLE_STEPS[axis];
      samples.lines[each] = values_ + dot(point, strides_of(shape_));
      const auto noise = bit_cast<std::array<std::int8_t, 4>>(number * number * NOISE_STEP);
      samples.near_noise[each] = static_cast<Real>(noise[0] + noise[1]) / 1024;
      samples.far_noise[each] = static_cast<Real>(noise[2] + noise[3]) / 1024;
    }
  }

  static i64 part_of(u64 length, u32 fraction) { return static_cast<i64>(fraction * length >> 32); }

  static void gather(Samples& samples, i64 points, i64 stride) {
    const i64 last = (points - 1) / 2;
    for (i64 each = 0; each < SAMPLERS; ++each) {
      const i64 cell = part_of(points / 2, samples.fractions[each]);
      const auto known = [&](i64 number) { return samples.lines[each][2 * stride * number]; };
      samples.around[0][each] = known(cell - (cell > 0));
      samples.around[1][each] = known(cell);
      samples.around[2][each] = known(std::min(cell + 1, last));
      samples.around[3][each] = known(std::min(cell + 2, last));
      samples.on_left[each] = static_cast<Real>(cell + 1), samples.on_right[each] = static_cast<Real>(last - cell);
      samples.original[each] = samples.lines[each][(2 * cell + 1) * stride];
    }
  }

  static INLINE Around<Real> around_of(const Samples& samples, i64 first) {
    const auto at = [first](const Real* values) { return load_vector(values + first); };
    const Reals before = at(samples.around[0]), left = at(samples.around[1]);
    const auto has_before = at(samples.on_left) > 1;
    const Reals right = at(samples.on_right) > 0 ? at(samples.around[2]) : has_before ? continued(left, before) : left;
    return Around<Real>::of(has_before ? before : continued(left, right), left, right,
                            at(samples.on_right) > 1 ? at(samples.around[3]) : continued(right, left));
  }

  // About the bits of the samples, with each stencil.
  void add_costs(const Samples& samples, std::array<i64, STENCILS>& costs) const {
    Sums sums[STENCILS] = {};
    for (i64 first = 0; first < SAMPLERS; first += PER_VECTOR<Real>) {
      const Around<Real> around = around_of(samples, first);
      const Reals original = load_vector(samples.original + first);
      const Reals near = load_vector(samples.near_noise + first), far = load_vector(samples.far_noise + first);
#pragma GCC unroll 5
      for (int number = 0; number < STENCILS; ++number) {
        const auto stencil = Stencil<Real>::numbered(number);
        const Reals predicted = around.interpolate(stencil, steps_.tame_below);
        const Reals errors = (predicted - original) * steps_.scale * steps_.inverse_step +
                             (Real{.5} * near + stencil.of_curvature * (near - far));
        const Reals sizes =
            bits_of(predicted) == bits_of(original) ? Reals{} : smaller(magnitude(errors), broadcast(MAX_ERROR));
        // A float's bits are nearly its logarithm.
        const auto narrow = __builtin_convertvector(sizes, Vector<float, sizeof(Sums)>);
        sums[number] += larger(bit_cast<Sums>(narrow) - bit_cast<i32>(LEAST_ERROR), Sums{}) >> 13;
      }
    }
    for (int number = 0; number < STENCILS; ++number) costs[number] += sum_of_lanes(sums[number]);
  }

  const Real* values_;
  Triple shape_;
  Steps<Real> steps_;
  i64 samples_;
};

}  // namespace gpress::TARGET::cuszi
