// The codes of one lane's patch.
#pragma once
#include "layout.cuh"
#include "quantiser.cuh"

// Returns whether the decoder will give back every value of this lane within the bound.
template <class L, class T>
DEVICE bool quantise(const Quantiser<T>& quantiser, const T* sheet, Patch& codes) {
  T values[32];
  read_patch<L>(sheet, values);
  bool kept = true;
#pragma unroll
  for (int slot = 0; slot < L::slots; ++slot) {
    codes[slot] = quantiser.code(values[slot]);
    kept &= keeps_bound(quantiser, values[slot], codes[slot]);
  }
  return kept;
}
