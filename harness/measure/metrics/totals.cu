// The sums of the centred originals, decoded values and errors, and how many pairs count.
#include "reduction.cuh"
#include "pairs.cuh"

extern "C" __global__ void totals(const VALUE* original, const VALUE* decoded, Centring centre_original,
                                  Centring centre_decoded, Centring centre_error, u64 count,
                                  double* results) {
  const Pairs pairs{original, decoded};
  double originals = 0, decodeds = 0, errors = 0, counted = 0;
  for_each_index(count, [&](u64 i) {
    const Pair pair = pairs[i];
    if (!pair.counts()) return;
    originals += centre_original(pair.original);
    decodeds += centre_decoded(pair.decoded);
    errors += centre_error(pair.error());
    counted += 1;
  });
  store_warp_results(results, total_in_warp(originals), total_in_warp(decodeds), total_in_warp(errors),
                     total_in_warp(counted));
}
