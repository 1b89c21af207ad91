// One level of the spline predictor. See `Level` in ../layout.py.
#pragma once
#include "grid.cuh"

struct Point {
  u32 at[3];
};

struct Level {
  Point extents, strides;
  u32 coarse_pitch, fine_pitch;  // of the decoded points before and after it, in values
  u32 first_pass, tiles_across, tiles_down;

  DEVICE u32 coarse_extent(int axis) const { return extents.at[axis] - extents.at[axis] / 2; }

  DEVICE bool contains(const Point& point) const {
    return point.at[Z] < extents.at[Z] && point.at[Y] < extents.at[Y] && point.at[X] < extents.at[X];
  }

  DEVICE u64 coarse_offset(const Point& cell) const {
    return u64(cell.at[Z] * coarse_extent(Y) + cell.at[Y]) * coarse_pitch + cell.at[X];
  }
  DEVICE u64 fine_offset(const Point& point) const {
    return u64(point.at[Z] * extents.at[Y] + point.at[Y]) * fine_pitch + point.at[X];
  }
  DEVICE u32 index(const Point& point) const {
    return point.at[Z] * strides.at[Z] + point.at[Y] * strides.at[Y] + point.at[X] * strides.at[X];
  }
};
