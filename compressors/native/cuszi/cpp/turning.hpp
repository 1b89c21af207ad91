// Vectors run along x, which in an array of pairs or triples would leave them nearly empty. So the predictors see
// a narrow array with y and x swapped. Its bricks and their slots stay as they are.
#pragma once
#include "symbols.hpp"
#include "workers.hpp"

namespace gpress::TARGET::cuszi {

class Turning {
 public:
  explicit Turning(const Triple& shape) : shape_(shape), swaps_(shape[X] < 16 && shape[Y] >= 8 * shape[X]) {}

  int operator()(int axis) const { return swaps_ && axis != Z ? Y + X - axis : axis; }

  template <class T>
  std::array<T, 3> operator()(const std::array<T, 3>& each) const {
    return {each[Z], each[(*this)(Y)], each[(*this)(X)]};
  }

  Pass operator()(const Pass& pass) const {
    return {(*this)(pass.axis), pass.stencil, pass.tightening, (*this)(pass.halvings)};
  }

  // Its strides are still those of the array as it lies.
  Grid operator()(Grid grid) const {
    grid.axis = (*this)(grid.axis), grid.in_last = (*this)(grid.in_last);
    for (Triple* each :
         {&grid.points, &grid.strides, &grid.sides, &grid.slot_strides, &grid.bricks, &grid.brick_strides})
      *each = (*this)(*each);
    return grid;
  }

  // A decoder writes the array as it sees it. This comes once the symbols are freed, since it needs a copy.
  template <class Real>
  void undo(Real* values, const Workers& workers) const {
    if (!swaps_) return;
    constexpr i64 PIECE = 1024;
    const i64 count = product(shape_), height = shape_[Y], width = shape_[X], pieces = divide_up(height, PIECE);
    const Scratch<Real> copy(count);
    workers.share(divide_up(count, 64 * PIECE), count, [&](i64 item, u32) {
      const i64 first = item * 64 * PIECE;
      std::copy_n(values + first, std::min(64 * PIECE, count - first), copy.get() + first);
    });
    workers.share(shape_[Z] * pieces, count, [&](i64 item, u32) {
      const i64 plane = item / pieces * height * width, first = item % pieces * PIECE;
      for (i64 x = 0; x < width; ++x)
        for (i64 y = first, end = std::min(first + PIECE, height); y < end; ++y)
          values[plane + y * width + x] = copy[plane + x * height + y];
    });
  }

 private:
  Triple shape_;
  bool swaps_;
};

}  // namespace gpress::TARGET::cuszi
