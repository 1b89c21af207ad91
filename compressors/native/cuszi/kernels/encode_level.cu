// The symbols of one level of the spline predictor, and its points as the decoder will get them.
#include "refine.cuh"

// Adding ROUNDER rounds to an integer, and leaves it in the low bits of the sum.
struct Correction {
  Real rounded;

  DEVICE Correction(Real original, Real predicted, const Quantiser<Real>& quantiser)
      : rounded((original - predicted) * quantiser.inverse_step + Quantiser<Real>::ROUNDER) {}

  DEVICE Real steps() const { return rounded - Quantiser<Real>::ROUNDER; }
  DEVICE u32 code() const { return zigzag_small(u32(bits_of(rounded)) - Quantiser<Real>::ZERO); }
};

struct Coded {
  Real decoded;
  u32 code;
  bool exact;
};

// Any value at all. Kept out of line, since the code for every pass calls it.
__device__ __noinline__ Coded code_any(Real original, Real predicted, Quantiser<Real> quantiser) {
  const Correction correction(original, predicted, quantiser);
  const Real decoded = correct(predicted, correction.steps(), quantiser);
  if (fabs(original - decoded) < quantiser.limit && fabs(correction.steps()) < MAX_CODE)
    return {decoded, correction.code(), false};
  return {original, 0, bits_of(original) != bits_of(predicted)};
}

struct Encoder {
  const Real* array;
  const Workspace& work;
  const Quantiser<Real>& quantiser;

  // Later passes then wait for the cache and not for memory. Coarse levels use too little of each line.
  DEVICE void prefetch(const Level& level, const Point& corner) const {
    constexpr u32 rows_down = Region<ALL_AXES>::length(Y), rows = rows_down * Region<ALL_AXES>::length(Z);
    constexpr u32 line = 128 / sizeof(Real), lines = 2 * cells(X) / line;
    if (level.strides.at[X] > 2) return;
    for (u32 each = threadIdx.x; each < rows * lines; each += THREADS) {
      const u32 row = each / lines;
      const Point point{2 * corner.at[Z] + row / rows_down, 2 * corner.at[Y] + row % rows_down,
                        2 * corner.at[X] + each % lines * line};
      if (level.contains(point)) prefetch_to_l2(array + level.index(point));
    }
  }

  DEVICE Quad code(const Quad& original, const Quad& predicted, const Site& site) const {
    Quad decoded;
    u32 codes[4];
    bool ordinary = true;
#pragma unroll
    for (int each = 0; each < 4; ++each) {
      const Correction correction(original.at[each], predicted.at[each], quantiser);
      // Of the values that pass, this differs from `correct` only in the sign of a zero.
      decoded.at[each] = predicted.at[each] + correction.steps() * quantiser.step;
      codes[each] = bits_of(correction.rounded);
      ordinary &= fabs(original.at[each] - decoded.at[each]) < quantiser.limit;
      ordinary &= fabs(correction.steps()) < WIDE / 2;
    }
    u32 word = zigzag_bytes(word_of(codes));
    if (!ordinary) {
#pragma unroll
      for (int each = 0; each < 4; ++each) {
        const Coded coded = code_any(original.at[each], predicted.at[each], quantiser);
        decoded.at[each] = coded.decoded;
        if (site.is_own && each < site.count)
          codes[each] = store_symbol(coded.code, coded.exact, work.wide_codes + site.index_of(each));
      }
      word = word_of(codes);
    }
    if (site.is_own && site.count > 0) *site.word = word & low_bits(8 * site.count);
    return decoded;
  }

  template <bool OddColumns>
  DEVICE Quad fetch(const Site& site) const {
    const Real* first = array + site.index;
    if (site.stride == 1) return load_quad(first, site.count);
    if (site.stride > 2 || site.count < 4 || site.index + 8 > work.values || !is_aligned(first - OddColumns))
      return gather_quad(first, site.stride, site.count);
    const Vector<Real, 8> both = vector_at<8>(first - OddColumns);
    return {both.at[OddColumns], both.at[OddColumns + 2], both.at[OddColumns + 4], both.at[OddColumns + 6]};
  }
};

extern "C" __global__ void __launch_bounds__(THREADS, MIN_BLOCKS)
    encode_level(const Real* __restrict__ array, const Real* __restrict__ coarse, Real* __restrict__ fine,
                 const __grid_constant__ Workspace work, const __grid_constant__ Level level,
                 const __grid_constant__ Quantiser<Real> quantiser) {
  const Encoder encoder{array, work, quantiser};
  Refiner<Encoder>(encoder, work, level, fine).refine(coarse);
}
