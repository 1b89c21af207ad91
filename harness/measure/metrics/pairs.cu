// What the Pairs of pairs.py finds out before any metric runs.
#include "reduction.cuh"
#include "pairs.cuh"

// The smallest and the largest decoded value and error that each warp meets.
extern "C" __global__ void extents(const VALUE* original, const VALUE* decoded, VALUE origin, u64 count,
                                   double* results) {
  const Pairs pairs{original, decoded, origin};
  Extent values, errors;
  for_each_index(count, [&](u64 i) {
    const Pair pair = pairs[i];
    if (pair.valid()) values.include(pair.decoded), errors.include(pair.error);
  });
  store_warp_results(results, smallest_in_warp(values.low), smallest_in_warp(errors.low),
                     largest_in_warp(values.high), largest_in_warp(errors.high));
}

// The sums of the centred originals, decoded values and errors, and the number of valid pairs.
extern "C" __global__ void totals(const VALUE* original, const VALUE* decoded, VALUE origin,
                                  Centring centre_original, Centring centre_decoded, Centring centre_error,
                                  u64 count, double* results) {
  const Pairs pairs{original, decoded, origin};
  double originals = 0, decodeds = 0, errors = 0, counted = 0;
  for_each_index(count, [&](u64 i) {
    const Pair pair = pairs[i];
    if (!pair.valid()) return;
    originals += centre_original(pair.original);
    decodeds += centre_decoded(pair.decoded);
    errors += centre_error(pair.error);
    counted += 1;
  });
  store_warp_results(results, total_in_warp(originals), total_in_warp(decodeds), total_in_warp(errors),
                     total_in_warp(counted));
}

// Writes the originals, the decoded values and the errors one after the other, with NaN for an invalid pair.
extern "C" __global__ void series(const VALUE* original, const VALUE* decoded, VALUE origin, u64 count,
                                  double* out) {
  const Pairs pairs{original, decoded, origin};
  const double nan = __longlong_as_double(0x7ff8000000000000);
  for_each_index(count, [&](u64 i) {
    const Pair pair = pairs[i].valid() ? pairs[i] : Pair{nan, nan, nan};
    out[i] = pair.original, out[count + i] = pair.decoded, out[2 * count + i] = pair.error;
  });
}
