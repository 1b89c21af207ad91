// Writes one of the two fields centred and in float64, with 0 where a pair does not count.
#include "reduction.cuh"
#include "pairs.cuh"

extern "C" __global__ void fluctuations(const VALUE* field, const VALUE* other, Centring centre, u64 count,
                                        double* out) {
  const Pairs pairs{field, other};
  for_each_index(count, [&](u64 i) { out[i] = pairs[i].counts() ? centre(double(field[i])) : 0; });
}
