// One pass of the spline predictor over the points that a block holds. With ENCODES, they start as the
// originals, and their symbols are written. The entropy decoder has put the exact values in `array`.
#pragma once
#include "spline.cuh"
#include "tile.cuh"

struct alignas(16) Settings {
  Steps steps;
  Stencil stencil;
};

// --- In the top stage the points are a plain array. They are few, so a thread takes only one.

// Exact for the top stage's small numbers, and far shorter than a division of integers.
DEVICE u32 small_quotient(u32 number, u32 divisor) { return __fdividef(number + .5f, divisor); }

DEVICE void refine_top(const Grid grid, const Settings settings, const Real* array, const Workspace& work) {
  const u32 slots = 4 * divide_up(grid.points[0], 4) * grid.points[1] * grid.points[2], stride = 2 * grid.top_strides[0];
#pragma unroll 1
  for (u32 slot = threadIdx.x; slot < slots; slot += THREADS) {
    const u32 rest = small_quotient(slot / 4, grid.points[2]), row = small_quotient(rest, grid.points[1]);
    const u32 cell = 4 * row + slot % 4, j = rest - row * grid.points[1], k = slot / 4 - rest * grid.points[2];
    const u32 word = grid.word(row, j, k);
    u8& symbol = reinterpret_cast<u8*>(work.symbols + word)[slot % 4];
    u32& wide_code = work.wide_codes[word].at[slot % 4];
    if (cell >= grid.points[0]) {
      if (ENCODES) symbol = wide_code = 0;
      continue;
    }
    const u32 found = ENCODES ? 0 : symbol;
    u32 code = ENCODES ? 0 : wide_code;
    Real *const known = tile_points() + j * grid.top_strides[1] + k * grid.top_strides[2], line[4];
#pragma unroll
    for (u32 each = 0; each < 4; ++each) line[each] = known[min(cell + each - 1, grid.known - 1) * stride];
    extend(line, cell, grid.known);
    const Steps steps = settings.steps.narrowed(known[cell / STRETCH * STRETCH * stride]);
    const Real predicted = snapped(tamed(smooth(line, settings.stencil), line, steps), steps);
    Real& point = known[cell * stride + stride / 2];
    if (ENCODES) {
      Correction correction{point, predicted};
      correction.attempt(steps);
      symbol = correction.settle(steps, code) ? EXACT : min(code, WIDE);
      wide_code = code, point = correction.decoded;
    } else {
      point = found == EXACT ? array[grid.index(cell, j, k)] : decode_point(predicted, found < WIDE ? found : code, steps);
    }
  }
}

// --- In a tile, a thread takes a stretch of 8 new points along a line, and neighbouring lanes take
// neighbouring lines.

DEVICE u32 zigzag_bytes(u32 word) { return (word << 1 & ~EACH_BYTE) ^ (word >> 7 & EACH_BYTE) * 255; }
DEVICE u32 unzigzag_bytes(u32 word) { return (word >> 1 & ~HIGH_BITS) ^ (word & EACH_BYTE) * 255; }

template <int Axis>
class TilePass {
 public:
  // The copies keep what every stretch needs in registers.
  DEVICE TilePass(const Grid& grid, const Vector<u32, 4>& corner, const Real* array, const Workspace& work)
      : grid(grid), shared_grid(grid), corner(corner), slow(grid.later_axes), fast(grid.later_axes), array(array), work(work) {}

  // Starts to fetch the originals in the halo.
  DEVICE void load_halo() const {
    for_each_stretch([&](const Stretch& stretch) {
      if (stretch.is_own) return;
      const u32 index = grid.index(stretch.cell, stretch.j, stretch.k);
      const auto copy = [&](u32 each) { start_copy<1>(stretch.fresh(each), array + (index + each * grid.strides[0]), true); };
      if (stretch.count == STRETCH) {
#pragma unroll
        for (u32 each = 0; each < STRETCH; ++each) copy(each);
      } else {
#pragma unroll 1
        for (u32 each = 0; each < stretch.count; ++each) copy(each);
      }
    });
  }

  // `keeps` is false if nothing needs the new points.
  DEVICE void refine(const Settings settings, bool keeps) const {
    for_each_stretch([&](const Stretch& stretch) {
      const u32 first_row = grid.word(stretch.cell / 4, stretch.j, stretch.k);
      const u32 rows[] = {first_row, stretch.count > 4 ? first_row + grid.row_step() : first_row};
      const u32 words[] = {ENCODES ? 0 : work.symbols[rows[0]], ENCODES ? 0 : work.symbols[rows[1]]};
      Real line[STRETCH + 3], predicted[STRETCH], decoded[STRETCH];
#pragma unroll
      for (int each = 0; each < STRETCH + 3; ++each) line[each] = stretch.known(each - 1);
      const Steps steps = settings.steps.narrowed(line[1]);
      extend(line, stretch.cell, grid.known);
      const bool tame = predict(line, settings.stencil, steps, predicted);
      if (ENCODES) encode(stretch, rows, predicted, steps, decoded);
      else decode(stretch, rows, words, tame, predicted, steps, decoded);
      if (!keeps) return;
#pragma unroll
      for (u32 each = 0; each < HELD; ++each) *stretch.fresh(each) = decoded[each];
    });
  }

 private:
  static constexpr int SLOW = Axis == Z ? Y : Z, FAST = Axis == X ? Y : X;
  static constexpr u32 PER_LINE = has_halo(Axis) ? side(Axis) / (2 * STRETCH) : 1;
  static constexpr u32 HELD = has_halo(Axis) ? STRETCH : side(Axis) / 2;  // of a stretch's points

  const Grid grid, &shared_grid;
  const Vector<u32, 4> corner;
  const Span<SLOW> slow;
  const Span<FAST> fast;
  const Real* array;
  const Workspace& work;

  struct Stretch {
    u32 cell, j, k;  // of its first point, in the pass's grid
    u32 count;       // of its points that lie within the grid
    bool is_own;     // or else it is in the halo, and a neighbouring tile stores its symbols
    Real* line;
    int along;

    DEVICE Real* fresh(u32 each) const { return line + place(Axis, along) + (2 * each + 1) * pitch(Axis); }
    DEVICE Real known(int each) const {
      if (u32(each) < HELD) return fresh(each)[-pitch(Axis)];
      return has_halo(Axis) ? line[place(Axis, along + 2 * each)] : 0;
    }
  };

  template <class Visit>
  DEVICE void for_each_stretch(Visit visit) const {
#pragma unroll 1
    for (u32 own = threadIdx.x; own < slow.count() * PER_LINE * fast.count(); own += THREADS) {
      u32 number = own;
      const int across = fast.take(number), along = number % PER_LINE * 2 * STRETCH, down = slow.first() + number / PER_LINE;
      const u32 cell = (corner.at[Axis] + along) / 2, j = slow.index(corner.at, down), k = fast.index(corner.at, across);
      if (cell >= grid.points[0] | j >= grid.points[1] | k >= grid.points[2]) continue;
      visit(Stretch{cell, j, k, min(grid.points[0] - cell, STRETCH), slow.is_own(down) && fast.is_own(across),
                    tile_points() + slow.place(down) + fast.place(across), along});
    }
  }

  // Returns whether all are tame for sure.
  static DEVICE bool predict(const Real* line, const Stencil& stencil, const Steps& steps, Real* predicted) {
    bool tame = true;
#pragma unroll
    for (int each = 0; each < STRETCH + 2; ++each) tame &= fabs(line[each + 1] - line[each]) < steps.tame_below / 4;
#pragma unroll
    for (int each = 0; each < STRETCH; ++each) predicted[each] = smooth(line + each, stencil);
    if (!tame) {
#pragma unroll
      for (int each = 0; each < STRETCH; ++each) predicted[each] = tamed(predicted[each], line + each, steps);
    }
#pragma unroll
    for (int each = 0; each < STRETCH; ++each) predicted[each] = snapped(predicted[each], steps);
    return tame;
  }

  DEVICE void encode(const Stretch& stretch, const u32* rows, const Real* predicted, const Steps& steps,
                     Real* decoded) const {
    Correction points[STRETCH];
#pragma unroll
    for (u32 each = 0; each < STRETCH; ++each) points[each] = {each < HELD ? *stretch.fresh(each) : 0, predicted[each]};
    if (stretch.count < STRETCH) {
#pragma unroll
      for (u32 each = 1; each < STRETCH; ++each)
        if (each >= stretch.count) points[each].original = predicted[each];  // so that its code is zero
    }
    u32 integers[STRETCH];
    bool ordinary = true;
#pragma unroll
    for (int each = 0; each < STRETCH; ++each) {
      points[each].attempt(steps);
      ordinary &= points[each].passes(steps, WIDE / 2), integers[each] = bits_of(points[each].rounded);
    }
    u32 words[] = {zigzag_bytes(word_of(integers)), zigzag_bytes(word_of(integers + 4))};
    if (!ordinary) {
#pragma unroll
      for (int row = 0; row < 2; ++row) {
        Codes codes;
        u32 exact = 0;
#pragma unroll
        for (int each = 0; each < 4; ++each) exact |= points[4 * row + each].settle(steps, codes.at[each]) << each;
        if (stretch.is_own) words[row] = narrow_codes(codes, exact, work.wide_codes + rows[row]);
      }
    }
    if (stretch.is_own) work.symbols[rows[0]] = words[0];
    if (stretch.is_own && stretch.count > 4) work.symbols[rows[1]] = words[1];
#pragma unroll
    for (int each = 0; each < STRETCH; ++each) decoded[each] = points[each].decoded;
  }

  DEVICE void decode(const Stretch& stretch, const u32* rows, const u32* words, bool tame, const Real* predicted,
                     const Steps& steps, Real* decoded) const {
    if (tame & !has_wide(words[0]) & !has_wide(words[1])) {
#pragma unroll
      for (int each = 0; each < STRETCH; ++each) {
        const signed char code = unzigzag_bytes(words[each / 4]) >> each % 4 * 8;
        decoded[each] = correct(predicted[each], code, steps);
      }
      return;
    }
    const Codes codes[] = {widen_codes(words[0], work.wide_codes + rows[0]), widen_codes(words[1], work.wide_codes + rows[1])};
#pragma unroll
    for (int each = 0; each < STRETCH; ++each) decoded[each] = decode_point(predicted[each], codes[each / 4].at[each % 4], steps);
    if (!has_exact(words[0]) && !has_exact(words[1])) return;
    const u32 index = shared_grid.index(stretch.cell, stretch.j, stretch.k);
#pragma unroll
    for (int each = 0; each < STRETCH; ++each)
      if (symbol_of(words[each / 4], each % 4) == EXACT && each < stretch.count)
        decoded[each] = array[index + each * shared_grid.strides[0]];
  }
};
