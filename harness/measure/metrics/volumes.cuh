// Indexing in a stack of volumes, in C order. volumes.py is the host's side.
#pragma once
#include "warp.cuh"

struct Place {
  u64 volume, plane, row, column;
};

struct Volumes {
  u64 stack, depth, height, width;

  DEVICE u64 size() const { return stack * depth * height * width; }

  DEVICE u64 index_of(Place at) const {
    return ((at.volume * depth + at.plane) * height + at.row) * width + at.column;
  }

  DEVICE Place place_of(u64 index) const {
    const u64 rows = index / width, planes = rows / height;
    return {planes / depth, planes % depth, rows % height, index % width};
  }
};
