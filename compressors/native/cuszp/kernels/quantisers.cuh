// Magnitudes to integer codes and back. quantisers.py explains the three kinds, fills these structures,
// and repeats their arithmetic bit for bit.
#pragma once
#include "format.cuh"
#include "quantiser.cuh"

// Thresholds on a magnitude's high word.
struct Ranges {
  u32 start, plain_end, large, border, far, end;
};

// Adds a constant to a magnitude, and divides by another.
struct Quotient {
  Bits offset[2];  // for float32, times the factor
  Bits factor, shift;

  DEVICE Bits unshifted(Bits n) const {
    if constexpr (IS_DOUBLE) return __umul64hi(n + offset[0], factor);
    else return (u64(n) * factor + (u64(offset[1]) << 32 | offset[0])) >> 32;
  }
  DEVICE Bits of(Bits n) const { return unshifted(n) >> u32(shift); }
};

struct Lossless {
  static constexpr bool keeps_signs_apart = true, is_lossless = true;
  static constexpr u32 ZERO = 0;
  Ranges ranges;

  DEVICE bool has_large_codes() const { return true; }
  DEVICE bool may_round(u32) const { return false; }
  DEVICE void load_tables() const {}
  DEVICE Bits code(Bits magnitude) const { return magnitude; }
  DEVICE Bits magnitude(Bits code) const { return code; }
};

struct Pointwise {
  static constexpr bool keeps_signs_apart = true, is_lossless = false;
  static constexpr u32 ZERO = 0;
  Ranges ranges;
  float to_logarithm[6], from_logarithm[5];
  Quotient bin;
  Bits width;

  DEVICE bool has_large_codes() const { return ranges.large == 0; }
  DEVICE bool may_round(u32 high) const { return high >= ranges.start && high < ranges.end; }
  DEVICE void load_tables() const {}
  DEVICE Bits code(Bits magnitude) const { return bin.of(bend(magnitude, to_logarithm)); }
  DEVICE Bits magnitude(Bits code) const { return bend(code * width, from_logarithm); }

 private:
  template <int Terms>
  static DEVICE Bits bend(Bits bits, const float (&polynomial)[Terms]) {
    constexpr int finer_bits = MANTISSA_BITS - 23;
    const float u = real_of(select_bits(0x007fffff, bits >> finer_bits, bits_of(1.0f)));
    float total = polynomial[0];
#pragma unroll
    for (int term = 1; term < Terms; ++term) total = __fmaf_rn(total, u, polynomial[term]);
    return bits + (Bits(bits_of(total)) - bits_of(1.5f) << finer_bits);
  }
};

constexpr int BINADES = 16;

// Lanes look up different binades, which would take turns in the parameters' memory.
__shared__ Vector<Bits, 4> binade_tables[2][BINADES];

// Its codes have signs. `Scaled` is for a step so extreme that it was multiplied by a power of two.
template <bool Scaled>
struct Absolute {
  static constexpr bool keeps_signs_apart = false, is_lossless = false;
  static constexpr u32 ZERO = Quantiser<Real>::ZERO;  // is added to every code
  Bits tables[2 * BINADES][4];                        // a Quotient each; then width, origin, first code
  Bits uniform_codes;
  Quantiser<Real> plain, scaled;
  Real scale, inverse_scale;
  float to_octave;
  u32 first_exponent, uniform_end;
  Ranges ranges;

  DEVICE bool has_large_codes() const { return false; }  // but in sheets that reach ranges.large
  DEVICE bool may_round(u32 high) const { return high < ranges.border; }

  // One warp calls this, and a barrier follows.
  DEVICE void load_tables() const {
    const Bits(&entry)[4] = tables[lane()];
    const u32 zero = lane() < BINADES ? ZERO : 0;
    binade_tables[lane() / BINADES][lane() % BINADES] = {{entry[0], entry[1] + zero, entry[2], entry[3]}};
  }

  // For a value below plain_end, which is sure to keep the bound.
  DEVICE u32 plain_code(Bits value) const { return rounded_steps(real_of(value), plain.inverse_step); }
  DEVICE Bits plain_value(u32 code) const { return bits_of(plain.value(code)); }

  // For a value from ranges.border on, where a bin is one magnitude.
  DEVICE Bits exact_code(Bits value) const {
    const Bits origin = tables[2 * BINADES - 1][1];
    return value & SIGN ? ZERO + origin + SIGN - value : ZERO - origin + value;
  }

  DEVICE Bits code(Bits value) const {
    const Bits size = IS_DOUBLE ? value & ~SIGN : bits_of(fabs(real_of(value)));
    const u32 exponent = high_word(size) >> (MANTISSA_BITS - LOW_BITS);
    const Vector<Bits, 4> entry = binade_tables[0][__viaddmin_s32_relu(exponent, 1 - first_exponent, BINADES - 1)];
    const Quotient bin{{entry.at[0], entry.at[1]}, entry.at[2], entry.at[3]};
    const Real real = Scaled ? real_of(value) * scale : real_of(value);
    if constexpr (IS_DOUBLE) {
      const Bits uniform = rounded_steps(real, scaled.inverse_step) - bits_of(ROUNDER);
      return high_word(size) < uniform_end ? uniform : value & SIGN ? -bin.of(size) : bin.of(size);
    } else {
      // C++ would compute all three and select, which takes two more instructions of the busiest kind.
      u32 code = bin.unshifted(size);
      asm("{ .reg .pred negative, uniform; setp.lt.s32 negative, %1, 0; setp.lt.u32 uniform, %2, %3;"
          "  @negative sub.u32 %0, %4, %0; @uniform fma.rn.f32 %0, %5, %6, %7; }"
          : "+r"(code)
          : "r"(u32(value)), "r"(u32(size)), "r"(uniform_end), "n"(2 * ZERO), "f"(float(real)),
            "f"(float(scaled.inverse_step)), "f"(float(ROUNDER)));
      return code;
    }
  }

  // The binades' first codes about double, so scaled by to_octave, each has a power of two to itself.
  DEVICE Bits value(Bits code) const {
    const Bits whole = code - ZERO, size = absolute(whole);
    const int octave = __viaddmin_s32_relu(bits_of(float(size) * to_octave) >> 23, -127, BINADES - 2);
    const Vector<Bits, 4>* binade = binade_tables[1] + octave;
    if (size >= binade[1].at[2]) ++binade;
    const Vector<Bits, 2> line = vector_at<2>(binade->at);
    const Bits beyond = with_sign_of(whole, size * line.at[0] + line.at[1]);
    const Real uniform = IS_DOUBLE ? Real((long long)whole) * scaled.step : scaled.value(code);
    if (!Scaled) return size < uniform_codes ? bits_of(uniform) : beyond;
    const Bits decoded = size < uniform_codes ? bits_of(uniform * inverse_scale) : beyond;
    return min(decoded & ~SIGN, ~SIGN - (Bits(1) << MANTISSA_BITS)) | decoded & SIGN;  // never infinite
  }

 private:
  static constexpr Real ROUNDER = Quantiser<Real>::ROUNDER;

  static DEVICE Bits absolute(Bits number) { return IS_DOUBLE ? llabs((long long)number) : __sad(number, 0, 0); }

  static DEVICE Bits rounded_steps(Real value, Real inverse_step) {
    if constexpr (IS_DOUBLE) return bits_of(value * inverse_step + ROUNDER);
    else return bits_of(Real(__fmaf_rn(value, inverse_step, ROUNDER)));
  }
};

using Chosen = QUANTISER;

// What a value decodes to.
template <class Kind>
DEVICE Bits rounded(const Kind& quantiser, Bits value) {
  Bits decoded;
  if constexpr (Kind::keeps_signs_apart)
    decoded = with_sign_of(value, quantiser.magnitude(quantiser.code(value & ~SIGN)));
  else decoded = quantiser.value(quantiser.code(value));
  return quantiser.may_round(high_word(value & ~SIGN)) ? decoded : value;
}
