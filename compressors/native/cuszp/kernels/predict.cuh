// The Lorenzo predictor over a chosen set of axes: differences along them, and the inverse.
#pragma once
#include "layout.cuh"

// A predictor is a set of axes. ALONG_X alone still differences the first column downwards, and
// ALONG_Y the first row across, so that only the corner is left without a neighbour.
enum Axes : u32 { ALONG_X = 1, ALONG_Y = 2, IN_PLANE = 3, ALONG_Z = 4 };

// A line of Length slots, Stride apart, that goes on in Lanes lanes, LaneStride apart.
template <int Length, int Stride, int Lanes, int LaneStride>
struct Line {
  static DEVICE void difference(Patch& patch, int first, bool wanted = true) {
    u32 start = patch[first];
    if constexpr (Lanes > 1)
      start = add_from_earlier_lane<Lanes, LaneStride, -1>(start, patch[first + (Length - 1) * Stride], 1);
    if (!wanted) return;
#pragma unroll
    for (int i = Length - 1; i > 0; --i) patch[first + i * Stride] -= patch[first + (i - 1) * Stride];
    patch[first] = start;
  }

  static DEVICE void accumulate(Patch& patch, int first, bool wanted = true) {
    u32 sum = 0;
#pragma unroll
    for (int i = 0; i < Length; ++i) sum += patch[first + i * Stride];
    const u32 before = warp_scan<Lanes, LaneStride>(sum) - sum;
    if (!wanted) return;
    patch[first] += before;
#pragma unroll
    for (int i = 1; i < Length; ++i) patch[first + i * Stride] += patch[first + (i - 1) * Stride];
  }
};

template <class L>
using Row = Line<L::patch_width, 1, L::lanes_across, 1>;
template <class L>
using Column = Line<L::patch_height, L::patch_width, L::lanes_down, L::lanes_across>;

template <class L>
DEVICE void difference_in_plane(Patch& patch, u32 axes) {
  if (axes & ALONG_X) {
#pragma unroll
    for (int row = 0; row < L::patch_height; ++row) Row<L>::difference(patch, row * L::patch_width);
  }
  Column<L>::difference(patch, 0, axes & ALONG_Y || L::left() == 0);
  if (axes & ALONG_Y) {
#pragma unroll
    for (int column = 1; column < L::patch_width; ++column) Column<L>::difference(patch, column);
  }
  if (!(axes & ALONG_X)) Row<L>::difference(patch, 0, L::top() == 0);
}

template <class L>
DEVICE void accumulate_in_plane(Patch& patch, u32 axes) {
  if (!(axes & ALONG_X)) Row<L>::accumulate(patch, 0, L::top() == 0);
  Column<L>::accumulate(patch, 0, axes & ALONG_Y || L::left() == 0);
  if (axes & ALONG_Y) {
#pragma unroll
    for (int column = 1; column < L::patch_width; ++column) Column<L>::accumulate(patch, column);
  }
  if (axes & ALONG_X) {
#pragma unroll
    for (int row = 0; row < L::patch_height; ++row) Row<L>::accumulate(patch, row * L::patch_width);
  }
}

DEVICE void add_to_all(Patch& patch, u32 offset) {
#pragma unroll
  for (int slot = 0; slot < 32; ++slot) patch[slot] += offset;
}

// Residuals outside the array are never decoded, so they take the cheapest value.
template <class L>
DEVICE void clear_outside(Patch& residuals, u32 inside) {
#pragma unroll
  for (int slot = L::slots; slot < 32; ++slot) residuals[slot] = 0;
  if (all_lanes(inside == low_bits(L::slots))) return;
  const auto mask = [&](int slot) { return opaque(int(inside << (31 - slot)) >> 31); };
  if constexpr (L::contiguous) {
#pragma unroll
    for (int slot = 0; slot < L::slots; ++slot) residuals[slot] &= mask(slot);
  } else {  // a box needs a mask only for each row and each column
    const u32 columns[4] = {~0u, mask(1), mask(2), mask(3)};
#pragma unroll
    for (int first = 0; first < 32; first += 4) {
      const u32 row = mask(first);
#pragma unroll
      for (int i = 0; i < 4; ++i) residuals[first + i] &= row & columns[i];
    }
  }
}

// --- Picks a sheet's predictor from the residuals at four slots of every patch. More axes remove more
// of the signal but amplify the quantisation noise, so the best set changes with data and bound.

constexpr int SAMPLES_PER_PATCH = 4;

// A slot's value and its neighbours to the left, above, and both.
struct Stencil {
  u32 value, left, above, diagonal;

  DEVICE Stencil operator-(const Stencil& other) const {
    return {value - other.value, left - other.left, above - other.above, diagonal - other.diagonal};
  }
  // Adds the residual's magnitude under each set of in-plane axes.
  template <bool Large>
  DEVICE void add_costs(u32 base, u32* costs) const {
    const auto add = [](u32& cost, u32 a, u32 b) { cost = Large ? __sad(a - b, 0, cost) : __sad(a, b, cost); };
    add(costs[0], value, base);
    add(costs[ALONG_X], value, left);
    add(costs[ALONG_Y], value, above);
    add(costs[IN_PLANE], value - left, above - diagonal);
  }
};

template <class L>
DEVICE Stencil stencil_at(const Patch& patch, int slot) {
  constexpr int left = L::patch_width > 1, above = L::patch_width;
  return {patch[slot], patch[slot - left], patch[slot - above], patch[slot - above - left]};
}

template <class L>
DEVICE Stencil read_stencil(const u32* sheet, int slot) {
  const int column = slot % 4;
  const Vector<u32, 4> row = vector_at<4>(L::slot_in(sheet, slot - column));
  const Vector<u32, 4> above = vector_at<4>(L::slot_in(sheet, slot - column - 4));
  return {row.at[column], row.at[column - 1], above.at[column], above.at[column - 1]};
}

// Samples run down the patch and avoid its first row and column, so their neighbours are in it too.
template <class L>
DEVICE int sample_slot(int sample) {
  const int row = 1 + sample * (L::patch_height - 2) / (SAMPLES_PER_PATCH - 1);
  if constexpr (L::patch_width == 1) return row;
  else return row * L::patch_width + 1 + sample % (L::patch_width - 1);
}

// The sum of large residuals would overflow, and follow the worst patch. Their logarithms do not.
template <class L, bool Large>
DEVICE u32 choose_predictor(const Patch& codes, const u32* sheet_behind, bool follows, u32 corner,
                            u32 inside) {
  u32 costs[8] = {};
#pragma unroll
  for (int sample = 0; sample < SAMPLES_PER_PATCH; ++sample) {
    const int slot = sample_slot<L>(sample);
    if (!has_slot(inside, slot)) continue;
    const Stencil here = stencil_at<L>(codes, slot);
    here.add_costs<Large>(corner, costs);
    if constexpr (L::stacked)
      (here - read_stencil<L>(sheet_behind, slot)).template add_costs<Large>(0, costs + ALONG_Z);
  }
  // The low bits break ties. The empty set goes last: it suffers most from what the samples missed.
  u32 best = ~0u;
#pragma unroll
  for (u32 axes = 0; axes < (L::stacked ? 8 : 4); ++axes) {
    if (L::patch_width == 1 && axes & ALONG_X) continue;
    const u32 cost = Large ? __float_as_uint(float(costs[axes]) + 4) >> 16 : costs[axes];
    const u32 key = warp_sum(cost) * 8 + (axes + 7) % 8;
    if (follows || !(axes & ALONG_Z)) best = min(best, key);
  }
  return (best + 1) % 8;
}
