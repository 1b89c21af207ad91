// The Lorenzo predictor with dual quantisation: values become integers first, and those are differenced
// along each axis of a tile.
//
// A warp takes a tile of 16 planes of 32 by 32, a plane at a time. Each lane holds 8 rows of one quad.
// A 1D array has tiles of one plane, whose rows continue one another.
#include "grid.cuh"
#include "quantiser.cuh"

constexpr u32 THREADS = 128, SIDE = 32, TILE_DEPTH = 16, ROWS = 8, LANES_ACROSS = SIDE / 4;
constexpr u32 MIN_BLOCKS = sizeof(Real) == 4 ? 4 : 2;
constexpr bool IS_LINE = RANK == 1;

using Patch = u32[ROWS][4];

// Where this lane's rows lie.
struct Place {
  Grid grid;
  u32 values, first_plane, end_plane, top, left;

  DEVICE explicit Place(const Workspace& work) : grid(*work.grids), values(work.values) {
    const u32 tile = blockIdx.x * (THREADS / 32) + warp();
    const u32 across = IS_LINE ? 1 : (grid.width + SIDE - 1) / SIDE;
    const u32 down = IS_LINE ? (values + SIDE * SIDE - 1) / (SIDE * SIDE) : (grid.height + SIDE - 1) / SIDE;
    first_plane = tile / across / down * TILE_DEPTH;
    end_plane = min(first_plane + TILE_DEPTH, grid.depth);
    top = tile / across % down * SIDE + lane() / LANES_ACROSS * ROWS;
    left = tile % across * SIDE + lane() % LANES_ACROSS * 4;
  }

  DEVICE u32 index(u32 plane, u32 row) const {
    return IS_LINE ? (top + row) * SIDE + left : grid.index(plane, top + row, left);
  }
  DEVICE u32 word(u32 plane, u32 row) const {
    return IS_LINE ? index(plane, row) / 4 : grid.word(plane, top + row, left);
  }
  DEVICE u32 count(u32 row) const {
    if (IS_LINE) return count_before(index(0, row), values);
    return top + row < grid.height ? count_before(left, grid.width) : 0;
  }
};

DEVICE u32 from_lane_above(u32 value) {
  return add_from_earlier_lane<32 / LANES_ACROSS, LANES_ACROSS, 1>(0, value, 1);
}

DEVICE u32 from_end_of_row(u32 value) { return from_lane(value, lane() | (LANES_ACROSS - 1)); }

DEVICE void difference_rows(Patch& patch) {
  u32 row_before = IS_LINE ? from_lane_above(from_end_of_row(patch[ROWS - 1][3])) : 0;
#pragma unroll
  for (auto& row : patch) {
    const u32 last = row[3];
    row[3] -= row[2], row[2] -= row[1], row[1] -= row[0];
    row[0] = add_from_earlier_lane<LANES_ACROSS, 1, -1>(row[0], last, 1);
    if (IS_LINE && lane() % LANES_ACROSS == 0) row[0] -= row_before;
    if (IS_LINE) row_before = from_end_of_row(last);
  }
}

DEVICE void sum_rows(Patch& patch) {
  u32 rows_before = 0;
#pragma unroll
  for (auto& row : patch) {
    row[1] += row[0], row[2] += row[1], row[3] += row[2];
    const u32 so_far = warp_scan<LANES_ACROSS>(row[3]), before = so_far - row[3] + rows_before;
    for (u32& each : row) each += before;
    if (IS_LINE) rows_before += from_end_of_row(so_far);
  }
  if (!IS_LINE) return;
  const u32 above = warp_scan<32 / LANES_ACROSS, LANES_ACROSS>(rows_before) - rows_before;
  for (auto& row : patch)
    for (u32& each : row) each += above;
}

DEVICE void difference_columns(Patch& patch) {
#pragma unroll
  for (int column = 0; column < 4; ++column) {
    const u32 above = from_lane_above(patch[ROWS - 1][column]);
    for (int row = ROWS - 1; row > 0; --row) patch[row][column] -= patch[row - 1][column];
    patch[0][column] -= above;
  }
}

DEVICE void sum_columns(Patch& patch) {
#pragma unroll
  for (int column = 0; column < 4; ++column) {
    for (int row = 1; row < ROWS; ++row) patch[row][column] += patch[row - 1][column];
    const u32 own = patch[ROWS - 1][column], above = warp_scan<32 / LANES_ACROSS, LANES_ACROSS>(own) - own;
    for (auto& row : patch) row[column] += above;
  }
}

// Returns a bit for each value that must be stored exactly. One beyond the codes' range counts as zero.
DEVICE u32 quantise_quad(const Quad& quad, const Quantiser<Real>& quantiser, u32 (&integers)[4]) {
  u32 exact = 0;
#pragma unroll
  for (int each = 0; each < 4; ++each) {
    const Real value = quad.at[each];
    const bool in_range = fabs(value) < quantiser.step * MAX_CODE;
    const u32 code = quantiser.code(in_range ? value : 0);
    exact |= (!(in_range && keeps_bound(quantiser, value, code)) && bits_of(value) != 0) << each;
    integers[each] = code - Quantiser<Real>::ZERO;
  }
  return exact;
}

DEVICE u32 symbols_of(const u32 (&differences)[4], u32 exact, u32 count, u32* wide_codes) {
  u32 codes[4];
#pragma unroll
  for (int each = 0; each < 4; ++each) codes[each] = zigzag(differences[each]);
  if (exact || (codes[0] | codes[1] | codes[2] | codes[3]) >= WIDE) {
#pragma unroll
    for (int each = 0; each < 4; ++each)
      if (each < count) codes[each] = store_symbol(codes[each], exact >> each & 1, wide_codes + each);
  }
  return word_of(codes) & low_bits(8 * count);
}

extern "C" __global__ void __launch_bounds__(THREADS, MIN_BLOCKS)
    encode_lorenzo(const Real* __restrict__ array, const __grid_constant__ Workspace work,
                   const __grid_constant__ Quantiser<Real> quantiser) {
  const Place place(work);
  Patch behind{};
  for (u32 plane = place.first_plane; plane < place.end_plane; ++plane) {
    Quad quads[ROWS];
#pragma unroll
    for (int row = 0; row < ROWS; ++row)
      quads[row] = load_quad(array + place.index(plane, row), place.count(row));
    Patch patch;
    u32 exact = 0;
#pragma unroll
    for (int row = 0; row < ROWS; ++row) {
      exact |= quantise_quad(quads[row], quantiser, patch[row]) << 4 * row;
      for (int column = 0; RANK == 3 && column < 4; ++column) {
        patch[row][column] -= behind[row][column];
        behind[row][column] += patch[row][column];
      }
    }
    if (!IS_LINE) difference_columns(patch);
    difference_rows(patch);
#pragma unroll
    for (int row = 0; row < ROWS; ++row)
      if (const u32 count = place.count(row))
        work.symbols[place.word(plane, row)] =
            symbols_of(patch[row], exact >> 4 * row & 15, count, work.wide_codes + place.index(plane, row));
  }
}

DEVICE void differences_of(u32 word, const u32* wide_codes, u32 (&differences)[4]) {
#pragma unroll
  for (int each = 0; each < 4; ++each) differences[each] = unzigzag(symbol_of(word, each));
  if (!has_wide(word)) return;
#pragma unroll
  for (int each = 0; each < 4; ++each)
    differences[each] = unzigzag(code_of(symbol_of(word, each), wide_codes + each));
}

// The entropy decoder has put the exact values in their places.
DEVICE void store_decoded(const u32 (&integers)[4], u32 word, u32 count, const Quantiser<Real>& quantiser,
                          Real* first) {
  Quad quad;
#pragma unroll
  for (int each = 0; each < 4; ++each)
    quad.at[each] = quantiser.value(integers[each] + Quantiser<Real>::ZERO);
  if (has_wide(word)) {
#pragma unroll
    for (int each = 0; each < 4; ++each)
      if (symbol_of(word, each) == EXACT) quad.at[each] = first[each];
  }
  store_quad(first, quad, count);
}

extern "C" __global__ void __launch_bounds__(THREADS, MIN_BLOCKS)
    decode_lorenzo(Real* array, const __grid_constant__ Workspace work,
                   const __grid_constant__ Quantiser<Real> quantiser) {
  const Place place(work);
  Patch integers{};
  for (u32 plane = place.first_plane; plane < place.end_plane; ++plane) {
    u32 words[ROWS];
#pragma unroll
    for (int row = 0; row < ROWS; ++row)
      words[row] = place.count(row) ? work.symbols[place.word(plane, row)] : 0;
    Patch patch;
#pragma unroll
    for (int row = 0; row < ROWS; ++row)
      differences_of(words[row], work.wide_codes + place.index(plane, row), patch[row]);
    sum_rows(patch);
    if (!IS_LINE) sum_columns(patch);
#pragma unroll
    for (int row = 0; row < ROWS; ++row) {
      for (int column = 0; column < 4; ++column)
        integers[row][column] = patch[row][column] + (RANK == 3 ? integers[row][column] : 0);
      store_decoded(integers[row], words[row], place.count(row), quantiser, array + place.index(plane, row));
    }
  }
}
