// Four values along x, which is what a predictor's thread works on.
#pragma once
#include "grid.cuh"

using Quad = Vector<Real, 4>;

// A value that would need this many steps is stored exactly.
constexpr Real MAX_CODE = sizeof(Real) == 4 ? (1 << 22) - 2 : (1 << 30) - 2;

DEVICE bool is_aligned(const Real* address) { return reinterpret_cast<u64>(address) % 16 == 0; }

// How many of four positions from `first` on lie before `end`.
DEVICE u32 count_before(u32 first, u32 end) { return first < end ? min(end - first, 4u) : 0; }

DEVICE Quad gather_quad(const Real* first, u32 stride, u32 count) {
  Quad quad{};
#pragma unroll
  for (u32 each = 0; each < 4; ++each)
    if (each < count) quad.at[each] = first[each * stride];
  return quad;
}

DEVICE Quad load_quad(const Real* first, u32 count) {
  return count == 4 && is_aligned(first) ? vector_at<4>(first) : gather_quad(first, 1, count);
}

DEVICE void start_quad_copy(Real* shared, const Real* first, u32 count) {
  constexpr int together = 16 / sizeof(Real);
  if (count < 4 || !is_aligned(first)) vector_at<4>(shared) = gather_quad(first, 1, count);
  else
    for (int each = 0; each < 4; each += together) start_copy<together>(shared + each, first + each, true);
}

DEVICE void store_quad(Real* first, const Quad& quad, u32 count) {
  if (count == 4 && is_aligned(first)) {
    vector_at<4>(first) = quad;
    return;
  }
#pragma unroll
  for (u32 each = 0; each < 4; ++each)
    if (each < count) first[each] = quad.at[each];
}
