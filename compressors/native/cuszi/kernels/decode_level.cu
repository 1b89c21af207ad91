// The points of one level of the spline predictor, from those of the coarser one and the symbols.
#include "refine.cuh"

DEVICE Real signed_byte(u32 word, int position) { return static_cast<signed char>(word >> 8 * position); }

struct Decoder {
  const Real* array;  // the entropy decoder has put the exact values in their places
  const Workspace& work;
  const Quantiser<Real>& quantiser;

  // The passes then wait for the cache and not for memory.
  DEVICE void prefetch(const Level& level, const Point& corner) const {
    u32 refined = MISSING_AXES;
#pragma unroll
    for (int pass = 0; pass < RANK; ++pass) {
      const Grid& grid = work.grids[level.first_pass + pass];
      const u32 rows_down = cells(Y) << has(refined, Y), layer = threadIdx.x >> highest_one(rows_down);
      const u32 z = (corner.at[Z] << has(refined, Z)) + layer;
      const u32 y = (corner.at[Y] << has(refined, Y)) + (threadIdx.x & (rows_down - 1));
      const u32 x = corner.at[X] << has(refined, X);
      const bool in_tile = layer < cells(Z) << has(refined, Z);
      if (RANK > 1 && in_tile && z < grid.depth && y < grid.height && x < grid.width)
        prefetch_to_l2(work.symbols + grid.first_word + grid.word(z, y, x));
      refined |= 1 << grid.axis;
    }
  }

  template <bool OddColumns>
  DEVICE u32 fetch(const Site& site) const { return site.count > 0 ? *site.word : 0; }

  DEVICE Quad code(u32 word, const Quad& predicted, const Site& site) const {
    const u32 codes = unzigzag_bytes(word);
    Quad decoded;
#pragma unroll
    for (int each = 0; each < 4; ++each)
      decoded.at[each] = correct(predicted.at[each], signed_byte(codes, each), quantiser);
    if (!has_wide(word)) return decoded;
#pragma unroll
    for (int each = 0; each < 4; ++each) {
      const u32 symbol = symbol_of(word, each), index = site.index_of(each);
      if (symbol == WIDE)
        decoded.at[each] = correct(predicted.at[each], int(unzigzag(work.wide_codes[index])), quantiser);
      if (symbol == EXACT) decoded.at[each] = array[index];
    }
    return decoded;
  }
};

// On the finest level, `fine` is `array`. An exact value is written over with the same bits.
extern "C" __global__ void __launch_bounds__(THREADS, MIN_BLOCKS)
    decode_level(const Real* array, const Real* __restrict__ coarse, Real* fine,
                 const __grid_constant__ Workspace work, const __grid_constant__ Level level,
                 const __grid_constant__ Quantiser<Real> quantiser) {
  const Decoder decoder{array, work, quantiser};
  Refiner<Decoder>(decoder, work, level, fine).refine(coarse);
}
