// The variant being compiled. gpu.py defines the macros.
#pragma once
#include "block_modes.cuh"
#include "tiled_mode.cuh"

using Real = REAL;
using Sheets = Layout<PATCH_WIDTH, LANES_ACROSS, STACKED>;
using Mode = MODE<Real, Sheets>;

constexpr int SHEETS = TILE_SHEETS<Real>;
constexpr int SHEET_THREADS = 32 * SHEETS;
