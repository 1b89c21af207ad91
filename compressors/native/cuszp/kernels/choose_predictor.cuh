// Picks a sheet's predictor from the residuals at four slots of every patch. More axes remove more
// of the signal but amplify the quantisation noise, so the best set changes with data and bound.
#pragma once
#include "predict.cuh"

constexpr int SAMPLES_PER_PATCH = 4;

// A slot's value and its neighbours to the left, above, and both.
struct Stencil {
  u32 value, left, above, diagonal;

  DEVICE Stencil operator-(const Stencil& other) const {
    return {value - other.value, left - other.left, above - other.above, diagonal - other.diagonal};
  }
  // Adds the residual's magnitude under each set of in-plane axes.
  DEVICE void add_costs(u32 base, u32* costs) const {
    costs[0] = __sad(value, base, costs[0]);
    costs[ALONG_X] = __sad(value, left, costs[ALONG_X]);
    costs[ALONG_Y] = __sad(value, above, costs[ALONG_Y]);
    costs[IN_PLANE] = __sad(value - left, above - diagonal, costs[IN_PLANE]);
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
  const Vector<u32, 4> row = vector_at<4>(sheet + L::place_of(slot - column));
  const Vector<u32, 4> above = vector_at<4>(sheet + L::place_of(slot - column - 4));
  return {row.at[column], row.at[column - 1], above.at[column], above.at[column - 1]};
}

// Samples run down the patch and avoid its first row and column, so their neighbours are in it too.
template <class L>
DEVICE int sample_slot(int sample) {
  const int row = 1 + sample * (L::patch_height - 2) / (SAMPLES_PER_PATCH - 1);
  if constexpr (L::patch_width == 1) return row;
  else return row * L::patch_width + 1 + sample % (L::patch_width - 1);
}

template <class L>
DEVICE u32 choose_predictor(const Patch& codes, const u32* sheet_behind, bool follows, u32 corner,
                            u32 inside) {
  u32 costs[8] = {};
#pragma unroll
  for (int sample = 0; sample < SAMPLES_PER_PATCH; ++sample) {
    const int slot = sample_slot<L>(sample);
    if (!has_slot(inside, slot)) continue;
    const Stencil here = stencil_at<L>(codes, slot);
    here.add_costs(corner, costs);
    if constexpr (L::stacked) (here - read_stencil<L>(sheet_behind, slot)).add_costs(0, costs + ALONG_Z);
  }
  // The low bits break ties. The empty set goes last: it suffers most from what the samples missed.
  u32 best = ~0u;
#pragma unroll
  for (u32 axes = 0; axes < (L::stacked ? 8 : 4); ++axes) {
    if (L::patch_width == 1 && axes & ALONG_X) continue;
    const u32 key = warp_sum(costs[axes]) * 8 + (axes + 7) % 8;
    if (follows || !(axes & ALONG_Z)) best = min(best, key);
  }
  return (best + 1) % 8;
}
