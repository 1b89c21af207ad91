// Magnitudes to integer codes and back, in place. quantisers.py explains the three kinds and their constants.
#pragma once
#include <array>

#include "geometry.hpp"
#include "steps.hpp"

namespace gpress::TARGET::cuszp {

// Thresholds on a magnitude's high word.
struct Ranges {
  u32 start, plain_end, large, border, far, end;
};

constexpr int BORDER_BINADES = 4;

template <class Bits>
constexpr Bits SIGN = Bits{1} << (8 * sizeof(Bits) - 1);

// Of a value's magnitude.
template <class Bits>
INLINE u32 high_word(Bits value) {
  return (value & ~SIGN<Bits>) >> (8 * sizeof(Bits) - 32);
}

template <class Real>
struct Format {
  using Bits = BitsOf<Real>;
  using Limits = std::numeric_limits<Real>;
  static constexpr int MANTISSA_BITS = Limits::digits - 1, LOW_BITS = 8 * sizeof(Real) - 32;
  static constexpr int MIN_EXPONENT = Limits::min_exponent - 1, MAX_EXPONENT = Limits::max_exponent;
  static constexpr Bits BINADE = Bits{1} << MANTISSA_BITS, INFINITE = SIGN<Bits> - BINADE;

  static u32 high_word_of(double value) { return high_word(bit_cast<Bits>(round_down<Real>(value))); }
};

// Divides numbers whose top bit is clear, by a multiplication.
template <class Bits>
class Divisor {
  using Wide = std::conditional_t<sizeof(Bits) == 4, u64, u128>;

 public:
  explicit Divisor(Bits divisor = 1)
      : shift_(8 * sizeof(Bits) + bit_length(divisor | 1) - 1), factor_(((Wide{1} << shift_) - 1) / divisor) {}

  INLINE Bits into(Bits number) const { return Wide{static_cast<Bits>(number + 1)} * factor_ >> shift_; }

 private:
  u32 shift_;
  Bits factor_;
};

template <class T>
struct Lossless {
  using Real = T;
  using Bits = BitsOf<Real>;
  static constexpr bool keeps_signs_apart = true, is_lossless = true, can_be_exact = true;
  Ranges ranges{0,
                0,
                0,
                Format<Real>::high_word_of(0x1p63 / (1 << BORDER_BINADES)),
                Format<Real>::high_word_of(0x1p63),
                high_word(Format<Real>::INFINITE)};

  void to_codes(Bits* /*magnitudes*/, int /*count*/) const {}
  void to_magnitudes(Bits* /*codes*/, int /*count*/) const {}
};

template <class T>
class Pointwise {
  using F = Format<T>;
  static constexpr int FINER_BITS = F::MANTISSA_BITS - 23, POLYNOMIAL_ERROR = 170;

 public:
  using Real = T;
  using Bits = BitsOf<Real>;
  static constexpr bool keeps_signs_apart = true, is_lossless = false, can_be_exact = false;
  Ranges ranges{};

  explicit Pointwise(double share) {
    share = std::min(share, 0.5);
    const auto reach = [](double z) {
      return (static_cast<i64>(least_log2(z) * 0x1p23) - POLYNOMIAL_ERROR) * (i64{1} << FINER_BITS);
    };
    i64 up = reach(share / (2 + share)), down = reach(share / (2 - share));
    if (const auto linear = static_cast<i64>(share * F::BINADE); up + down <= 2 * linear) {
      up = down = linear;
      to_logarithm_ = {0, 0, 0, 0, 0, 1.5};
      from_logarithm_ = {0, 0, 0, 0, 1.5};
    }
    rise_ = up;
    width_ = up + down + 1;
    const u32 end = F::high_word_of(F::Limits::max() / (1 + share)) - 1;
    const bool has_small_codes = width_ >= Bits{512} << F::LOW_BITS;
    ranges = {F::high_word_of(F::Limits::min() / (1 - share)) + 2, 0, has_small_codes ? end : 0, end, end, end};
  }

  void to_codes(Bits* __restrict magnitudes, int count) const {
    const Divisor<Bits> width(width_);
    for (int i = 0; i < count; ++i) magnitudes[i] = width.into(bend(magnitudes[i], to_logarithm_) + rise_);
  }

  void to_magnitudes(Bits* __restrict codes, int count) const {
    for (int i = 0; i < count; ++i) codes[i] = bend(codes[i] * width_, from_logarithm_);
  }

 private:
  static double least_log2(double z) {
    const double square = z * z;
    return 2.885390081 * z * (1 + square * (1.0 / 3 + square * (1.0 / 5 + square / 7)));
  }

  template <std::size_t Terms>
  static INLINE Bits bend(Bits bits, const std::array<float, Terms>& polynomial) {
    const auto u = bit_cast<float>(select_bits(0x007fffff, bits >> FINER_BITS, bit_cast<u32>(1.0F)));
    float total = polynomial[0];
#pragma GCC unroll 8
    for (std::size_t term = 1; term < Terms; ++term) total = __fmaf_rn(total, u, polynomial[term]);
    return bits + ((Bits{bit_cast<u32>(total)} - bit_cast<u32>(1.5F)) << FINER_BITS);
  }

  std::array<float, 6> to_logarithm_{0.04487421F, -0.41656917F, 1.6311681F, -3.5508258F, 4.0917377F, -0.3003727F};
  std::array<float, 5> from_logarithm_{0.013697675F, -0.0031003063F, 0.16875324F, -0.6900301F, 2.0106833F};
  Bits rise_, width_;
};

template <class T>
class Absolute {
  using F = Format<T>;

 public:
  using Real = T;
  using Bits = BitsOf<Real>;
  static constexpr bool keeps_signs_apart = false, is_lossless = false, can_be_exact = true;
  Ranges ranges{};
  Quantiser<Real> plain;  // for values below ranges.plain_end

  explicit Absolute(double bound) : plain(choose_steps<Real>(bound)) {
    bound = std::min(bound, std::ldexp(1.0, F::MAX_EXPONENT - 2));
    const int rescale = plain.step == 0 ? 64 : plain.step == std::ldexp(1.0, F::MAX_EXPONENT - 34) ? -64 : 0;
    scale_ = std::ldexp(Real{1}, rescale);
    steps_ = choose_steps<Real>(bound * scale_);

    int power = 0;
    const double fraction = std::frexp(bound, &power);
    const int end = std::min(power - 1 - (fraction < 0.75) + (sizeof(Real) == 4 ? 16 : 44), F::MAX_EXPONENT);
    const int exponent = end - F::MIN_EXPONENT + 1;  // as it is stored
    cut_binades(bound, std::max(exponent, 1), exponent > 1 ? steps_in(end + rescale) : 0);

    const Bits plain_codes = rescale ? 0 : std::min<Bits>(binades_[0].first_code, 1U << 31) - 1;
    const u32 plain_end = F::high_word_of(static_cast<double>(plain_codes) * steps_.step);
    const u32 large = F::high_word_of(std::min<double>(bound * (0x1p23 - 64), F::Limits::max()));
    const Binade& last = binades_[binade_count_ - 1];
    const Binade& exact = binades_[0].width == 1 ? binades_[0] : last;
    const auto limit = [&](Bits binades) {
      return high_word(exact.width > 1 ? F::INFINITE : std::min(exact.start + binades * F::BINADE, F::INFINITE));
    };
    ranges = {0, plain_end, std::max(plain_end, large), limit(0), limit(BORDER_BINADES), high_word(F::INFINITE)};
  }

  void to_codes(Bits* magnitudes, int count) const {
    const auto uniform = [scale = scale_, inverse = steps_.inverse_step](Bits magnitude) {
      const Real scaled = bit_cast<Real>(magnitude) * scale;
      if constexpr (sizeof(Real) == 4)
        return bit_cast<Bits>(__fmaf_rn(scaled, inverse, ROUNDER)) - bit_cast<Bits>(ROUNDER);
      else return bit_cast<Bits>(scaled * inverse + ROUNDER) - bit_cast<Bits>(ROUNDER);
    };
    piecewise(magnitudes, count, &Binade::start, uniform, [](const Binade& binade, Bits magnitude) {
      return binade.first_code + binade.by_width.into(magnitude - binade.start + binade.width / 2);
    });
  }

  void to_magnitudes(Bits* codes, int count) const {
    const auto uniform = [step = steps_.step, unscale = 1 / scale_](Bits code) {
      return bit_cast<Bits>((bit_cast<Real>(code + bit_cast<Bits>(ROUNDER)) - ROUNDER) * step * unscale);
    };
    piecewise(codes, count, &Binade::first_code, uniform,
              [](const Binade& binade, Bits code) { return binade.start + (code - binade.first_code) * binade.width; });
    for (int i = 0; i < count; ++i) codes[i] = std::min<Bits>(codes[i], F::INFINITE - 1);
  }

 private:
  static constexpr Real ROUNDER = Quantiser<Real>::ROUNDER;
  static constexpr int MAX_BINADES = 16;

  // Bins of `width` successive magnitudes. The first is centred on `start`.
  struct Binade {
    Bits start = 0, first_code = 0, width = 1;
    Divisor<Bits> by_width{width};

    Bits bins() const { return divide_up(F::BINADE, width); }
  };

  // How many steps it takes to reach 2^power.
  Bits steps_in(int power) const {
    int exponent = 0;
    const auto mantissa = static_cast<u64>(std::frexp(static_cast<double>(steps_.step), &exponent) * 0x1p53);
    return divide_up<u128>(u128{1} << (power + 53 - exponent), mantissa);
  }

  // With no uniform codes, the first is that of the subnormal values. The last goes on to the type's end.
  void cut_binades(double bound, int exponent, Bits uniform_codes) {
    const Bits width = 2 * static_cast<Bits>(std::ldexp(bound, F::MANTISSA_BITS + 1 - F::MIN_EXPONENT - exponent)) + 1;
    const Binade subnormal{0, 0, width};
    const Binade first{exponent * F::BINADE, uniform_codes ? uniform_codes : subnormal.bins(), width};
    binades_ = {uniform_codes ? first : subnormal, first};
    for (binade_count_ = 2; binade_count_ < MAX_BINADES; ++binade_count_) {
      const Binade& last = binades_[binade_count_ - 1];
      if (last.width == 1 || last.start == F::INFINITE) break;
      binades_[binade_count_] = {last.start + F::BINADE, last.first_code + last.bins(), last.width >> 1 | 1};
    }
  }

  // A sheet spans few binades, so a pass of vectors for each is faster than looking each value's up.
  template <class Uniform, class InBinade>
  void piecewise(Bits* numbers, int count, Bits Binade::* key, Uniform uniform, InBinade in_binade) const {
    Bits given[SHEET_CAPACITY], least = ~Bits{0}, most = 0;
    for (int i = 0; i < count; ++i) {
      given[i] = numbers[i];
      least = std::min(least, given[i]);
      most = std::max(most, given[i]);
      numbers[i] = uniform(given[i]);
    }
    for (int which = 0; which < binade_count_ && binades_[which].*key <= most; ++which) {
      if (which + 1 < binade_count_ && binades_[which + 1].*key <= least) continue;
      const Binade binade = binades_[which];
      const Bits from = binade.*key;
      for (int i = 0; i < count; ++i) {
        const Bits own = in_binade(binade, given[i]), earlier = numbers[i];
        numbers[i] = given[i] >= from ? own : earlier;
      }
    }
  }

  Quantiser<Real> steps_{};
  Real scale_;
  std::array<Binade, MAX_BINADES> binades_;
  int binade_count_ = 0;
};

// Replaces up to a sheet's worth of values by what they decode to.
template <class Kind>
void round_values(const Kind& quantiser, typename Kind::Bits* values, int count) {
  using Bits = typename Kind::Bits;
  if constexpr (!Kind::is_lossless) {
    const Ranges ranges = quantiser.ranges;
    const auto is_rounded = [&](Bits value) { return high_word(value) - ranges.start < ranges.end - ranges.start; };
    Bits decoded[SHEET_CAPACITY];
    for (int i = 0; i < count; ++i) decoded[i] = is_rounded(values[i]) ? values[i] & ~SIGN<Bits> : 0;
    quantiser.to_codes(decoded, count);
    quantiser.to_magnitudes(decoded, count);
    for (int i = 0; i < count; ++i) {
      const Bits value = values[i], sign = Kind::keeps_signs_apart || decoded[i] ? value & SIGN<Bits> : 0;
      values[i] = is_rounded(value) ? decoded[i] | sign : value;
    }
  }
}

}  // namespace gpress::TARGET::cuszp
