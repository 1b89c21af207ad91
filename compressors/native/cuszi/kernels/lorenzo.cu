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

using Quad = Vector<Real, 4>;

DEVICE bool is_aligned(const Real* address) { return reinterpret_cast<u64>(address) % 16 == 0; }

// How many of four positions from `first` on lie before `end`.
DEVICE u32 count_before(u32 first, u32 end) { return first < end ? min(end - first, 4u) : 0; }

DEVICE Quad load_quad(const Real* first, u32 count) {
  if (count == 4 && is_aligned(first)) return vector_at<4>(first);
  Quad quad{};
#pragma unroll
  for (u32 each = 0; each < 4; ++each)
    if (each < count) quad.at[each] = first[each];
  return quad;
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

// Where this lane's rows lie.
struct Place {
  const Grid& grid;
  u32 width, height, first_plane, end_plane, top, left;

  DEVICE explicit Place(const Schedule& schedule)
      : grid(*schedule.grids), width(grid.points[0]), height(grid.points[2]) {
    const u32 tile = blockIdx.x * (THREADS / 32) + warp();
    const u32 across = IS_LINE ? 1 : divide_up(width, SIDE);
    const u32 down = IS_LINE ? divide_up(width, SIDE * SIDE) : divide_up(height, SIDE);
    first_plane = tile / across / down * TILE_DEPTH;
    end_plane = min(first_plane + TILE_DEPTH, grid.points[1]);
    top = tile / across % down * SIDE + lane() / LANES_ACROSS * ROWS;
    left = tile % across * SIDE + lane() % LANES_ACROSS * 4;
  }

  DEVICE u32 index(u32 plane, u32 row) const {
    return (IS_LINE ? (top + row) * SIDE : (plane * height + top + row) * width) + left;
  }
  DEVICE u32 word(u32 plane, u32 row) const {
    return IS_LINE ? index(plane, row) / 4 : grid.word(left / 4, plane, top + row);
  }
  DEVICE u32 count(u32 row) const {
    if (IS_LINE) return count_before(index(0, row), width);
    return top + row < height ? count_before(left, width) : 0;
  }

  // Calls visit(row, word, is_four) for the rows within the array. In most shapes of brick, the words of four
  // rows lie together.
  template <class Visit>
  DEVICE void for_each_word(u32 plane, Visit visit) const {
    if (!IS_LINE && grid.shifts[2] >= 2) {
#pragma unroll
      for (int row = 0; row < ROWS; row += 4)
        if (count(row)) visit(row, word(plane, row), true);
      return;
    }
#pragma unroll
    for (int row = 0; row < ROWS; ++row)
      if (count(row)) visit(row, word(plane, row), false);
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

DEVICE u32 symbols_of(const u32 (&differences)[4], u32 exact, const Place& place, u32 plane, u32 row,
                      const Workspace& work) {
  const u32 count = place.count(row);
  Codes codes;
#pragma unroll
  for (int each = 0; each < 4; ++each) codes.at[each] = zigzag(differences[each]);
  if (!exact && (codes.at[0] | codes.at[1] | codes.at[2] | codes.at[3]) < WIDE)
    return word_of(codes.at) & low_bits(8 * count);
#pragma unroll
  for (int each = 0; each < 4; ++each) codes.at[each] = each < count ? codes.at[each] : 0;
  return narrow_codes(codes, exact, work.wide_codes + place.word(plane, row));
}

extern "C" __global__ void __launch_bounds__(THREADS, MIN_BLOCKS)
    encode_lorenzo(const Real* __restrict__ array, const __grid_constant__ Workspace work,
                   const __grid_constant__ Quantiser<Real> quantiser) {
  const Place place(known_global(work.state)->schedule);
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
    alignas(16) u32 words[ROWS];
#pragma unroll
    for (int row = 0; row < ROWS; ++row)
      words[row] = symbols_of(patch[row], exact >> 4 * row & 15, place, plane, row, work);
    place.for_each_word(plane, [&](int row, u32 word, bool is_four) {
      if (is_four) vector_at<4>(&work.symbols_at(word)) = vector_at<4>(words + row);
      else work.symbols_at(word) = words[row];
    });
  }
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
  const Schedule& schedule = known_global(work.state)->schedule;
  if (schedule.method != LORENZO) return;
  const Place place(schedule);
  Patch integers{};
  for (u32 plane = place.first_plane; plane < place.end_plane; ++plane) {
    alignas(16) u32 words[ROWS] = {};
    place.for_each_word(plane, [&](int row, u32 word, bool is_four) {
      if (is_four) vector_at<4>(words + row) = vector_at<4>(&work.symbols_at(word));
      else words[row] = work.symbols_at(word);
    });
    Patch patch;
#pragma unroll
    for (int row = 0; row < ROWS; ++row) {
      Codes codes = codes_of(words[row]);
      if (has_wide(words[row])) codes = widen_codes(words[row], work.wide_codes + place.word(plane, row));
      for (int column = 0; column < 4; ++column) patch[row][column] = unzigzag(codes.at[column]);
    }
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
