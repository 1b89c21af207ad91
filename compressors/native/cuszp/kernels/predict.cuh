// Prediction by differences along the axes of a sheet, and its inverse.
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
#pragma unroll
  for (int slot = 0; slot < L::slots; ++slot)
    if (!has_slot(inside, slot)) residuals[slot] = 0;
}
