// The smallest and the largest decoded value and error that each warp meets.
#include "reduction.cuh"
#include "pairs.cuh"

extern "C" __global__ void extents(const VALUE* original, const VALUE* decoded, u64 count, double* results) {
  const Pairs pairs{original, decoded};
  Extent values, errors;
  for_each_index(count, [&](u64 i) {
    const Pair pair = pairs[i];
    if (pair.counts()) values.include(pair.decoded), errors.include(pair.error());
  });
  store_warp_results(results, smallest_in_warp(values.low), smallest_in_warp(errors.low),
                     largest_in_warp(values.high), largest_in_warp(errors.high));
}
