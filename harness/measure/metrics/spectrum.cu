// The steps before and after the Fourier transform. spectrum.py takes the same on the CPU.
#include "reduction.cuh"
#include "pairs.cuh"

constexpr int BANDS = 16;

// Writes the originals (side 0) or the decoded values, centred, with 0 for an invalid pair.
extern "C" __global__ void fluctuations(const VALUE* original, const VALUE* decoded, VALUE origin, u32 side,
                                        Centring centre, u64 count, double* out) {
  const Pairs pairs{original, decoded, origin};
  for_each_index(count, [&](u64 i) {
    const Pair pair = pairs[i];
    out[i] = pair.valid() ? centre(side ? pair.decoded : pair.original) : 0;
  });
}

DEVICE double squared_frequency(u64 index, u64 length) {
  const double frequency = double(min(index, length - index)) / double(length);
  return frequency * frequency;
}

// A band spans a factor of 2 in the squared wavenumber, and the last starts above 1/4.
DEVICE int band_of(double squared_wavenumber) {
  int band = 0;
#pragma unroll
  for (int edge = 1; edge < BANDS; ++edge) band += squared_wavenumber > 0.25 / (1 << (BANDS - 1 - edge));
  return band;
}

// Sums the power by band. `parts` holds the real and the imaginary part of each mode in turn.
extern "C" __global__ void band_power(const double* parts, Volumes field, u64 count, double* results) {
  const Volumes modes{field.stack, field.depth, field.height, field.width / 2 + 1};
  double power[BANDS] = {};
  for_each_index(count / 2, [&](u64 i) {
    const Place at = modes.place_of(i);
    const double squared_wavenumber = squared_frequency(at.plane, field.depth) +
                                      squared_frequency(at.row, field.height) +
                                      squared_frequency(at.column, field.width);
    if (squared_wavenumber == 0) return;
    // A real transform leaves out the mirror image of every column but these.
    const double copies = at.column == 0 || 2 * at.column == field.width ? 1 : 2;
    const double real = parts[2 * i], imaginary = parts[2 * i + 1];
    const int own_band = band_of(squared_wavenumber);
    // Indexing by own_band would move the sums out of registers.
#pragma unroll
    for (int band = 0; band < BANDS; ++band)
      if (band == own_band) power[band] += copies * (real * real + imaginary * imaginary);
  });
#pragma unroll
  for (int band = 0; band < BANDS; ++band) store_total(row_of_warp(results, BANDS) + band, power[band]);
}
