// The Lorenzo predictor, with dual quantisation: values become integers, and those are differenced along each axis.
#pragma once
#include <atomic>

#include "tile.hpp"
#include "turning.hpp"

namespace gpress::TARGET::cuszi {

template <class Real>
class Lorenzo {
 public:
  Lorenzo(const Triple& shape, double bound)
      : grids{Grid::of_array(shape)},
        turned(shape),
        grid_(turned(grids[0])),
        quantiser_(choose_steps<Real>(bound)),
        restart_(is_line(shape) ? 1024 : 32) {}

  const Grids grids;
  const Turning turned;

  // Returns the number of exact values.
  i64 encode(const Real* data, Symbols symbols, const Workers& workers) const {
    std::atomic<i64> exact_values{0};
    for_each_tile(workers, [&](const Triple& corner, Buffers& buffers) {
      Words any{};
      buffers.tile.clear_padding();
      for_each_row(corner, buffers,
                   [&](const Row& row) { any |= encode_row(values_of(data, row, buffers), row, buffers); });
      if (const i64 found = buffers.tile.write(symbols, or_of_lanes(any))) exact_values += found;
    });
    return exact_values;
  }

  // The array comes out turned.
  void decode(Symbols symbols, Real* out, const Workers& workers) const {
    const Triple strides = strides_of(grid_.points);
    for_each_tile(workers, [&](const Triple& corner, Buffers& buffers) {
      const bool has_codes = buffers.tile.read(symbols);
      for_each_row(corner, buffers,
                   [&](const Row& row) { decode_row(row, has_codes, buffers, out + dot(row.first, strides)); });
    });
  }

 private:
  using Words = Vector<u32>;
  static constexpr i64 WORDS = PER_VECTOR<u32>;
  static constexpr i64 DEPTH = 16, HEIGHT = 32;  // differences start afresh at these multiples

  struct Buffers {
    Tile tile;
    alignas(VECTOR_BYTES) u32 above[DEPTH * Tile::MAX_WIDTH], behind[HEIGHT * Tile::MAX_WIDTH];
    alignas(VECTOR_BYTES) u32 integers[Tile::MAX_WIDTH], is_exact[Tile::MAX_WIDTH];
    alignas(VECTOR_BYTES) Real values[Tile::MAX_WIDTH];
  };

  struct Row {
    i64 z, y;  // in the tile
    Triple first;
    u32 *above, *behind;  // what the row before it along y and along z has left
    bool has_above, has_behind;
  };

  // A thread takes the tiles that depend on each other, in order.
  template <class Work>
  void for_each_tile(const Workers& workers, const Work& work) const {
    const Triple shape = grid_.points, sides = Tile::sides_for(grid_);
    const i64 down = divide_up(shape[Y], HEIGHT), across = divide_up(shape[X], sides[X]);
    const i64 blocks = divide_up(shape[Z], DEPTH) * down * across;
    const i64 per_item = divide_up<i64>(blocks, divide_up<i64>(product(shape), 1 << 16));
    PerThread<Buffers> buffers(workers.for_values(product(shape)));
    workers.share(divide_up(blocks, per_item), product(shape), [&](i64 item, u32 thread) {
      Buffers& own = buffers[thread];
      for (i64 block = item * per_item; block < std::min((item + 1) * per_item, blocks); ++block) {
        const Triple first{block / across / down * DEPTH, block / across % down * HEIGHT, block % across * sides[X]};
        for (i64 z = first[Z]; z < std::min(first[Z] + DEPTH, shape[Z]); z += sides[Z])
          for (i64 y = first[Y]; y < std::min(first[Y] + HEIGHT, shape[Y]); y += sides[Y]) {
            own.tile.move_to(grid_, {z, y, first[X]});
            work({z, y, first[X]}, own);
          }
      }
    });
  }

  template <class Work>
  INLINE void for_each_row(const Triple& corner, Buffers& buffers, const Work& work) const {
    const Triple size = buffers.tile.size();
    const i64 pitch = divide_up(size[X], WORDS) * WORDS;
    for (i64 z = 0; z < size[Z]; ++z)
      for (i64 y = 0; y < size[Y]; ++y) {
        const i64 layer = corner[Z] % DEPTH + z, line = corner[Y] % HEIGHT + y;
        work(Row{z,
                 y,
                 {corner[Z] + z, corner[Y] + y, corner[X]},
                 buffers.above + layer * pitch,
                 buffers.behind + line * pitch,
                 line > 0,
                 layer > 0});
      }
  }

  INLINE const Real* values_of(const Real* data, const Row& row, Buffers& buffers) const {
    const Real* first = data + dot(row.first, grid_.strides);
    const i64 stride = grid_.strides[X], count = buffers.tile.size()[X];
    if (stride == 1) return first;
    for (i64 x = 0; x < count; ++x) buffers.values[x] = first[x * stride];
    return buffers.values;
  }

  // Returns whether any value must be stored exactly.
  static INLINE bool quantise(const Quantiser<Real> quantiser, const Real* __restrict values, i64 count,
                              u32* __restrict integers, u32* __restrict is_exact) {
    const Real range = quantiser.step * MAX_CODE<Real>;
    u32 any = 0;
    for (i64 x = 0; x < count; ++x) {
      const bool is_in_range = std::fabs(values[x]) < range;
      const u32 code = quantiser.code(is_in_range ? values[x] : 0);
      const bool is_kept = is_in_range & keeps_bound(quantiser, values[x], code);
      integers[x] = code - Quantiser<Real>::ZERO;
      is_exact[x] = !is_kept & (bit_cast<BitsOf<Real>>(values[x]) != 0);
      any |= is_exact[x];
    }
    return any;
  }

  // Moves the second vector up by so many lanes, and fills in from the end of the first.
  template <int Lanes>
  struct ShiftUp {
    static constexpr int source(int lane, int lanes) { return lanes + lane - Lanes; }
  };

  struct LastLane {
    static constexpr int source(int /*lane*/, int lanes) { return lanes - 1; }
  };

  INLINE Words encode_row(const Real* values, const Row& row, Buffers& buffers) const {
    const i64 count = buffers.tile.size()[X], restart = restart_;
    const bool has_exact = quantise(quantiser_, values, count, buffers.integers, buffers.is_exact);
    u32* const codes = buffers.tile.row(row.z, row.y);
    Words any{}, before{};
    for (i64 x = 0; x < count; x += WORDS) {
      const Words own = load_some(buffers.integers + x, std::min(count - x, WORDS));
      const Words along_x = own - shuffle<ShiftUp<1>>(x & (restart - 1) ? before : Words{}, own);
      const Words along_y = along_x - (row.has_above ? load_vector(row.above + x) : Words{});
      const Words coded = zigzag(along_y - (row.has_behind ? load_vector(row.behind + x) : Words{}));
      before = own;
      store(row.above + x, along_x);
      store(row.behind + x, along_y);
      store(codes + x, coded);
      any |= coded;
    }
    if (count % WORDS) codes[count] = 0;  // the step down to the zeros beyond the end
    for (i64 x = 0; has_exact && x < count; x += WORDS)
      buffers.tile.mark_exact(row.z, row.y, x,
                              true_lanes(load_some(buffers.is_exact + x, std::min(count - x, WORDS)) != 0));
    return any;
  }

  template <int Lanes = 1>
  static INLINE Words prefix_sums(Words words) {
    if constexpr (Lanes < WORDS) return prefix_sums<2 * Lanes>(words + shuffle<ShiftUp<Lanes>>(Words{}, words));
    return words;
  }

  INLINE void decode_row(const Row& row, bool has_codes, Buffers& buffers, Real* __restrict out) const {
    const i64 count = buffers.tile.size()[X], restart = restart_;
    const u32* const codes = buffers.tile.row(row.z, row.y);
    Words before{};
    for (i64 x = 0; x < count; x += WORDS) {
      Words sums{};
      if (has_codes) {
        sums = prefix_sums(unzigzag(load_vector(codes + x))) + (x & (restart - 1) ? before : Words{});
        before = shuffle<LastLane>(sums, sums);
      }
      if (row.has_above) sums += load_vector(row.above + x);
      store(row.above + x, sums);
      if (row.has_behind) sums += load_vector(row.behind + x);
      store(row.behind + x, sums);
    }
    const Real step = quantiser_.step;
    for (i64 x = 0; x < count; ++x) out[x] = static_cast<Real>(static_cast<i32>(row.behind[x])) * step;
    if (buffers.tile.has_exact()) buffers.tile.restore_exact(row.z, row.y, out, 1);
  }

  Grid grid_;
  Quantiser<Real> quantiser_;
  i64 restart_;  // along x
};

}  // namespace gpress::TARGET::cuszi
