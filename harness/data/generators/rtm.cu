// One time step of the acoustic wave equation. rtm.py holds the model and repeats this in NumPy.
#include "warp.cuh"

constexpr int HALO = 4;
__constant__ float WEIGHTS[HALO + 1] = {-205.f / 72, 8.f / 5, -1.f / 5, 8.f / 315, -1.f / 560};

// `now` and `before` have a halo of zeros; the step overwrites `before` with the next field.
extern "C" __global__ void acoustic(const float* __restrict__ now, float* __restrict__ before,
                                    const float* __restrict__ courant_squared,
                                    const float* __restrict__ damping, u32 ni, u32 nj, u32 nk,
                                    u64 source_cell, float source, float negligible) {
  const u64 cell = u64(blockIdx.x) * blockDim.x + threadIdx.x, line = cell / nk;
  if (line >= u64(ni) * nj) return;
  const u32 i = u32(line) / nj, j = u32(line) % nj, k = cell - line * nk;
  const long long row = nk + 2 * HALO, plane = row * (nj + 2 * HALO);
  const long long at = (i + HALO) * plane + (j + HALO) * row + k + HALO;

  const float* p = now + at;
  float laplacian = 3 * WEIGHTS[0] * p[0];
#pragma unroll
  for (int r = 1; r <= HALO; ++r)
    laplacian += WEIGHTS[r] * (p[-r * plane] + p[r * plane] + p[-r * row] + p[r * row] + p[-r] + p[r]);

  float next = damping[cell] * (2 * p[0] + courant_squared[cell] * laplacian - damping[cell] * before[at]);
  if (cell == source_cell) next += source;
  before[at] = fabsf(next) < negligible ? 0 : next;
}
