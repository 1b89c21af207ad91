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
  const u32 slots = 4 * divide_up(grid.points[0], 4) * grid.points[1] * grid.points[2],
            stride = 2 * grid.top_strides[0];
#pragma unroll 1
  for (u32 slot = threadIdx.x; slot < slots; slot += THREADS) {
    const u32 rest = small_quotient(slot / 4, grid.points[2]), row = small_quotient(rest, grid.points[1]);
    const u32 cell = 4 * row + slot % 4, j = rest - row * grid.points[1], k = slot / 4 - rest * grid.points[2];
    const u32 word = grid.word(row, j, k);
    u8& symbol = reinterpret_cast<u8*>(&work.symbols_at(word))[slot % 4];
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
      point =
          found == EXACT ? array[grid.index(cell, j, k)] : decode_point(predicted, found < WIDE ? found : code, steps);
    }
  }
}

// --- In a tile, a thread takes a stretch of 8 new points along a line, and neighbouring lanes take
// neighbouring lines.

DEVICE u32 zigzag_bytes(u32 word) { return (word << 1 & ~EACH_BYTE) ^ (word >> 7 & EACH_BYTE) * 255; }
DEVICE u32 unzigzag_bytes(u32 word) { return (word >> 1 & ~HIGH_BITS) ^ (word & EACH_BYTE) * 255; }

// Whether a warp's lanes lie side by side in memory. A stage's last pass then stores the points itself.
DEVICE constexpr bool stores_directly(int axis) { return !ENCODES && axis != X && has_halo(X); }

// What a block does for each pass: it starts to fetch its inputs, and later refines.
struct Load {};
struct Refine {
  const Settings& settings;
  bool keeps;    // the new points in shared memory
  Real* points;  // of the whole stage
};

// Its new points are the odd multiples of `Spread`, which is 1 unless later passes of the stage share its axis.
template <int Axis, int Spread = 1>
class TilePass {
 public:
  // The copies keep what every stretch needs in registers.
  DEVICE TilePass(const Grid& grid, const Vector<u32, 4>& corner, const Real* array, const Workspace& work)
      : grid(grid),
        shared_grid(grid),
        corner(corner),
        slow(grid.later_axes),
        fast(grid.later_axes),
        array(array),
        work(work) {}

  DEVICE void run(Load) const { ENCODES ? load_halo() : load_symbols(); }

  DEVICE void run(const Refine& task) const {
    const Settings settings = task.settings;
    for_each_stretch([&](const Stretch& stretch) {
      Real line[STRETCH + 3], predicted[STRETCH], decoded[STRETCH];
#pragma unroll
      for (int each = 0; each < STRETCH + 3; ++each) line[each] = stretch.known(each - 1);
      const Steps steps = settings.steps.narrowed(line[1]);
      extend(line, stretch.cell, grid.known);
      const bool tame = predict(line, settings.stencil, steps, predicted);
      if (stores_directly(Axis) && !task.keeps) store<STRETCH + 1>(stretch, 0, line + 1, task.points);
      if (ENCODES) encode(stretch, predicted, steps, decoded);
      else decode(stretch, tame, predicted, steps, decoded);
      if (stores_directly(Axis) && !task.keeps) store<STRETCH>(stretch, 1, decoded, task.points);
      if (!task.keeps) return;
#pragma unroll
      for (u32 each = 0; each < HELD; ++each) *stretch.fresh(each) = decoded[each];
    });
  }

 private:
  static constexpr int SLOW = Axis == Z ? Y : Z, FAST = Axis == X ? Y : X;
  static constexpr u32 LENGTH = 2 * STRETCH * Spread, BEYOND = Spread > 1;  // of a stretch; those on either side
  static constexpr u32 PER_LINE = has_halo(Axis) ? side(Axis) / LENGTH + 2 * BEYOND : 1;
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

    DEVICE Real* within(u32 offset) const { return line + place(Axis, along) + (offset + offset / 16) * pitch(Axis); }
    DEVICE Real* fresh(u32 each) const { return within((2 * each + 1) * Spread); }
    DEVICE Real known(int each) const {
      if (u32(each) < HELD) return *within(2 * each * Spread);
      return has_halo(Axis) ? line[place(Axis, along + 2 * each * Spread)] : 0;
    }
  };

  template <class Visit>
  DEVICE void for_each_stretch(Visit visit) const {
#pragma unroll 1
    for (u32 own = threadIdx.x; own < slow.count() * PER_LINE * fast.count(); own += THREADS) {
      u32 number = own;
      const int across = fast.take(number), down = slow.first() + number / PER_LINE;
      const int along = (number % PER_LINE - BEYOND) * LENGTH;
      const u32 cell = (corner.at[Axis] + along) / (2 * Spread);  // before the stage, this wraps round
      const u32 j = slow.index(corner.at, down), k = fast.index(corner.at, across);
      if (cell >= grid.points[0] | j >= grid.points[1] | k >= grid.points[2]) continue;
      const bool is_own = slow.is_own(down) && fast.is_own(across) && (!BEYOND || u32(along) < side(Axis));
      visit(Stretch{cell, j, k, min(grid.points[0] - cell, STRETCH), is_own,
                    tile_points() + slow.place(down) + fast.place(across), along});
    }
  }

  // Starts to fetch each stretch's symbols, into the places of its first two points.
  DEVICE void load_symbols() const {
    for_each_stretch([&](const Stretch& stretch) {
      const Rows rows = rows_of(stretch, grid);
#pragma unroll
      for (int row = 0; row < 2; ++row)
        start_copy<1>(reinterpret_cast<u32*>(stretch.fresh(row)), &work.symbols_at(rows.at[row]), true);
    });
  }

  // Starts to fetch the originals in the halo.
  DEVICE void load_halo() const {
    for_each_stretch([&](const Stretch& stretch) {
      if (stretch.is_own) return;
      const u32 index = grid.index(stretch.cell, stretch.j, stretch.k);
      const auto copy = [&](u32 each) {
        start_copy<1>(stretch.fresh(each), array + (index + each * grid.strides[0]), true);
      };
      if (stretch.count == STRETCH) {
#pragma unroll
        for (u32 each = 0; each < STRETCH; ++each) copy(each);
      } else {
#pragma unroll 1
        for (u32 each = 0; each < stretch.count; ++each) copy(each);
      }
    });
  }

  // A stretch of one row has it twice.
  using Rows = Vector<u32, 2>;
  static DEVICE Rows rows_of(const Stretch& stretch, const Grid& grid) {
    const u32 first = grid.word(stretch.cell / 4, stretch.j, stretch.k);
    return {first, stretch.count > 4 ? first + grid.row_step() : first};
  }

  // Every other point of a line in the whole stage. The known point after a stretch is stored only if it ends
  // the line, since it then has no stretch of its own.
  template <int Count>
  DEVICE void store(const Stretch& stretch, u32 first, const Real* values, Real* points) const {
    const u32 length = grid.known + grid.points[0], at = 2 * stretch.cell + first, left = length - at;
    const u32 stride = (Axis == Z ? grid.points[1] : 1) * grid.points[2];
    const u32 index = at * stride + stretch.j * (Axis == Z ? 1 : length) * grid.points[2] + stretch.k;
    if (left > 2 * STRETCH + 1) {
#pragma unroll
      for (u32 each = 0; each < STRETCH; ++each) points[index + 2 * each * stride] = values[each];
      return;
    }
#pragma unroll
    for (u32 each = 0; each < Count; ++each)
      if (2 * each < left) points[index + 2 * each * stride] = values[each];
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

  DEVICE void encode(const Stretch& stretch, const Real* predicted, const Steps& steps, Real* decoded) const {
    const Rows rows = rows_of(stretch, grid);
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
        if (stretch.is_own) words[row] = narrow_codes(codes, exact, work.wide_codes + rows.at[row]);
      }
    }
    if (stretch.is_own) work.symbols_at(rows.at[0]) = words[0];
    if (stretch.is_own && stretch.count > 4) work.symbols_at(rows.at[1]) = words[1];
#pragma unroll
    for (int each = 0; each < STRETCH; ++each) decoded[each] = points[each].decoded;
  }

  DEVICE void decode(const Stretch& stretch, bool tame, const Real* predicted, const Steps& steps,
                     Real* decoded) const {
    const u32 words[] = {u32(bits_of(*stretch.fresh(0))), u32(bits_of(*stretch.fresh(1)))};
    if (tame & !has_wide(words[0]) & !has_wide(words[1])) {
#pragma unroll
      for (int each = 0; each < STRETCH; ++each) {
        const signed char code = unzigzag_bytes(words[each / 4]) >> each % 4 * 8;
        decoded[each] = correct(predicted[each], code, steps);
      }
      return;
    }
    const Rows rows = rows_of(stretch, shared_grid);
    Codes codes[2];
#pragma unroll
    for (int row = 0; row < 2; ++row) codes[row] = widen_codes(words[row], work.wide_codes + rows.at[row]);
#pragma unroll
    for (int each = 0; each < STRETCH; ++each)
      decoded[each] = decode_point(predicted[each], codes[each / 4].at[each % 4], steps);
    if (!has_exact(words[0]) && !has_exact(words[1])) return;
    const u32 index = shared_grid.index(stretch.cell, stretch.j, stretch.k);
#pragma unroll
    for (int each = 0; each < STRETCH; ++each)
      if (symbol_of(words[each / 4], each % 4) == EXACT && each < stretch.count)
        decoded[each] = array[index + each * shared_grid.strides[0]];
  }
};

template <int Axis, class Task>
DEVICE void run_along(const Grid& grid, const Vector<u32, 4>& corner, const Real* array, const Workspace& work,
                      Task task) {
  if constexpr (is_line(Axis)) {
    static_assert(LINE_LEVELS == 3);
    if (grid.later_levels == 2) return TilePass<Axis, 4>(grid, corner, array, work).run(task);
    if (grid.later_levels == 1) return TilePass<Axis, 2>(grid, corner, array, work).run(task);
  }
  if constexpr (side(Axis) > 1) TilePass<Axis>(grid, corner, array, work).run(task);
}

template <class Task>
DEVICE void run_pass(const Grid& grid, const Vector<u32, 4>& corner, const Real* array, const Workspace& work,
                     Task task) {
  if (side(Z) > 1 && grid.axis == Z) run_along<Z>(grid, corner, array, work, task);
  else if (side(Y) > 1 && grid.axis == Y) run_along<Y>(grid, corner, array, work, task);
  else run_along<X>(grid, corner, array, work, task);
}
