// Runs the spline predictor's passes, a tile at a time. This finds each row's points; rows.hpp codes them.
#pragma once
#include <atomic>
#include <optional>

#include "rows.hpp"
#include "turning.hpp"

namespace gpress::TARGET::cuszi {

// The points at some halvings, side by side along x.
template <class Real>
struct Level {
  Real* first;
  Triple strides;

  Real* at(const Triple& point) const { return first + point[Z] * strides[Z] + point[Y] * strides[Y] + point[X]; }
};

// Where the decoded points lie, so that every pass works in place. A row is at its final height and depth from
// the start, so a pass along y or z writes only new rows. Its points lie side by side at its right end, and a
// pass along x spreads them out from left to right.
template <class Real>
struct Canvas {
  Real* values;
  Triple shape;
  Triple finest;  // the halvings at which it is full

  Level<Real> level(const Triple& halvings) const {
    const Triple lengths = extents(shape, finest);
    Triple strides = strides_of(lengths);
    for (int each : {Z, Y}) strides[each] <<= halvings[each] - finest[each];
    return {values + lengths[X] - halved(shape[X], halvings[X]), strides};
  }
};

template <class Real>
struct SplineBuffers {
  static constexpr i64 MARGIN = PER_VECTOR<Real>;

  Tile tile;
  Row<Real> rows[Tile::MAX_ROWS];
  // Along x, the known points of up to 16 rows, each with a margin on either side. Otherwise, the three rows
  // beyond the array's ends, for each line.
  alignas(VECTOR_BYTES) Real lines[Tile::MAX_CODES + 2 * MARGIN * 16];
  alignas(VECTOR_BYTES) Real originals[2 * Tile::MAX_CODES];  // where they lie far apart in the array
};

template <class Real, bool Encodes>
class PassRunner {
 public:
  using Coder = RowCoder<Real, Encodes>;
  using Buffers = SplineBuffers<Real>;

  PassRunner(const Pass& pass, const Grid& grid, const Coder& coder, const Real* data, const Canvas<Real>& canvas)
      : grid_(grid),
        coder_(coder),
        data_(data),
        known_points_(extents(canvas.shape, pass.halvings_before())),
        known_(canvas.level(pass.halvings_before())) {
    // Nothing reads the encoder's last pass, and its canvas has no room for it.
    if (pass.halvings[pass.axis] >= canvas.finest[pass.axis]) out_ = canvas.level(pass.halvings);
  }

  // Returns the number of exact values that the encoder found.
  i64 run(Symbols symbols, const Workers& workers, PerThread<Buffers>& buffers) {
    const Triple sides = Tile::sides_for(grid_);
    const i64 across = divide_up(grid_.points[X], sides[X]), strips = grid_.bricks[Z] * grid_.bricks[Y];
    const i64 tiles = strips * across, points = product(grid_.points), threads = workers.for_values(points);
    i64 per_item = divide_up(tiles, threads > 1 ? ITEMS_PER_THREAD * threads : 1);
    if (grid_.axis == X && out_.first) {  // in place, one thread must take a whole row
      if (threads > 1 && strips < 2 * threads) set_known_aside(workers);
      else per_item = divide_up(per_item, across) * across;
    }
    std::atomic<i64> exact_values{0};
    workers.share(divide_up(tiles, per_item), points, [&](i64 item, u32 thread) {
      const i64 first = item * per_item, strip = first / across;
      Triple next{strip / grid_.bricks[Y] * sides[Z], strip % grid_.bricks[Y] * sides[Y], first % across * sides[X]};
      i64 found = 0;
      for (i64 left = std::min(per_item, tiles - first); left > 0; --left) {
        const Triple corner = next;
        for (int each = X; each >= Z && (next[each] += sides[each]) >= grid_.points[each]; --each) next[each] = 0;
        found += run_tile(corner, next, symbols, buffers[thread]);
      }
      exact_values += found;
    });
    return exact_values;
  }

 private:
  static constexpr i64 ITEMS_PER_THREAD = 8, WIDTH = PER_VECTOR<Real>;

  void set_known_aside(const Workers& workers) {
    constexpr i64 PIECE = 1 << 16;
    const Level<Real> copy{aside_.emplace(product(known_points_)).get(), strides_of(known_points_)};
    const i64 pieces = divide_up(known_points_[X], PIECE);
    workers.share(known_points_[Z] * known_points_[Y] * pieces, product(known_points_), [&](i64 item, u32) {
      const Triple point{item / pieces / known_points_[Y], item / pieces % known_points_[Y], item % pieces * PIECE};
      std::copy_n(known_.at(point), std::min(PIECE, known_points_[X] - point[X]), copy.at(point));
    });
    known_ = copy;
  }

  i64 run_tile(const Triple& corner, const Triple& next, Symbols symbols, Buffers& buffers) const {
    Tile& tile = buffers.tile;
    tile.move_to(grid_, corner);
    if (Encodes) tile.clear_padding();
    const bool has_codes = Encodes || tile.read(symbols);
    if (grid_.axis == X) list_rows_along_x(corner, buffers);
    else list_rows_across(corner, buffers);

    const Triple step{next[Z] - corner[Z], next[Y] - corner[Y], next[X] - corner[X]};
    Coder coder = coder_;
    coder.canvas_ahead = dot(step, known_.strides), coder.data_ahead = dot(step, grid_.strides);
    const i64 count = tile.size()[Z] * tile.size()[Y], first = grid_.origin + dot(corner, grid_.strides);
    for (Row<Real>* row = buffers.rows; row < buffers.rows + count; ++row) {
      row->codes = has_codes ? tile.row(row->z, row->y) : nullptr;
      row->originals = Encodes ? data_ + first + row->z * grid_.strides[Z] + row->y * grid_.strides[Y] : nullptr;
    }
    if (Encodes && grid_.strides[X] > 2) gather_originals(buffers, std::exchange(coder.data_ahead, 0));
    const u32 any = coder.run(buffers.rows, tile);
    return Encodes ? tile.write(symbols, any) : 0;
  }

  // They then lie as the coder expects them: along x, with a gap after each.
  void gather_originals(Buffers& buffers, i64 ahead) const {
    const Triple size = buffers.tile.size();
    const i64 stride = grid_.strides[X], spread = coder_.skips_originals ? 2 : 1;
    for (i64 each = 0; each < size[Z] * size[Y]; ++each) {
      Real* to = buffers.originals + spread * each * size[X];
      const Real* from = std::exchange(buffers.rows[each].originals, to);
      for (i64 x = 0; x < size[X] * stride; x += std::max<i64>(stride, 64 / sizeof(Real))) prefetch(from, x + ahead);
      for (i64 x = 0; x < size[X]; ++x) to[spread * x] = from[stride * x];
    }
  }

  // The known points are copied, since the pass writes over them.
  void list_rows_along_x(const Triple& corner, Buffers& buffers) const {
    const Triple size = buffers.tile.size();
    const i64 pitch = divide_up(size[X], WIDTH) * WIDTH + 2 * Buffers::MARGIN;
    Real* line = buffers.lines + Buffers::MARGIN;
    Row<Real>* row = buffers.rows;
    for (i64 z = 0; z < size[Z]; ++z)
      for (i64 y = 0; y < size[Y]; ++y, line += pitch, ++row) {
        row->z = z, row->y = y;
        row->fetched = known_.at({corner[Z] + z, corner[Y] + y, corner[X]});
        row->is_coarse = copy_line(row->fetched, corner[X], size[X], line);
        for (int each = 0; each < 4; ++each) row->around[each] = line + each - 1;
        row->anchors = line;
        // If a row ends on a known point, that one is in its place already.
        row->out = out_.first ? out_.at({corner[Z] + z, corner[Y] + y, 2 * corner[X]}) : nullptr;
      }
  }

  // With one point before them and two after. Returns whether any is coarse.
  INLINE bool copy_line(const Real* known, i64 first, i64 count, Real* line) const {
    Largest<Real> largest;
    for_vectors<Real>(count, [&](i64 x, i64 lanes) INLINE_LAMBDA {
      const Vector<Real> points = load_some(known + x, lanes);
      store(line + x, points);
      largest.add(magnitude(points));
    });
    const i64 left = known_points_[X] - first;
    const Real before = first > 0 ? known[-1] : left > 1 ? continued(known[0], known[1]) : known[0];
    const Real last = known[count - 1];
    const Real after = left > count ? known[count] : continued(last, count > 1 ? known[count - 2] : before);
    line[-1] = before, line[count] = after;
    line[count + 1] = left > count + 1 ? known[count + 1] : continued(after, last);
    return !all_of(largest.is_below(coder_.steps.coarse_from));
  }

  void list_rows_across(const Triple& corner, Buffers& buffers) const {
    const Triple size = buffers.tile.size();
    const int axis = grid_.axis, other = axis == Z ? Y : Z;
    const i64 known = known_points_[axis], first = corner[axis], stride = known_.strides[axis];
    Real* spare = buffers.lines;
    const auto beyond = [&](const Real* last, const Real* second_last) {
      for_vectors<Real>(size[X], [&](i64 x, i64 lanes) INLINE_LAMBDA {
        store(spare + x, continued(load_some(last + x, lanes), load_some(second_last + x, lanes)));
      });
      return std::exchange(spare, spare + divide_up(size[X], WIDTH) * WIDTH);
    };
    Row<Real>* row = buffers.rows;
    for (i64 j = 0; j < size[other]; ++j) {
      Real* at = known_.at(corner) + j * known_.strides[other];
      const Real *left = at, *far_left = first > 0 ? left - stride : known > 1 ? beyond(left, left + stride) : left;
      const Real* right = first + 1 < known ? left + stride : beyond(left, far_left);
      for (i64 i = 0; i < size[axis]; ++i, ++row, at += stride) {
        const Real* far_right = first + i + 2 < known ? right + stride : beyond(right, left);
        row->z = axis == Z ? i : j, row->y = axis == Z ? j : i;
        row->around[0] = far_left, row->around[1] = left, row->around[2] = right, row->around[3] = far_right;
        row->anchors = at - (first + i) % STRETCH * stride;
        row->is_coarse = i % STRETCH ? row[-1].is_coarse : is_coarse(row->anchors, size[X]);
        row->fetched = far_right;
        row->out = out_.first ? at + out_.strides[axis] : nullptr;
        far_left = left, left = right, right = far_right;
      }
    }
  }

  INLINE bool is_coarse(const Real* anchors, i64 count) const {
    Largest<Real> largest;
    for_vectors<Real>(count,
                      [&](i64 x, i64 lanes) INLINE_LAMBDA { largest.add(magnitude(load_some(anchors + x, lanes))); });
    return !all_of(largest.is_below(coder_.steps.coarse_from));
  }

  const Grid& grid_;
  Coder coder_;
  const Real* data_;
  Triple known_points_;
  Level<Real> known_, out_{};
  std::optional<Scratch<Real>> aside_;
};

template <class Real>
struct Spline {
  Triple shape;
  Passes passes;
  AllSteps<Real> steps;
  bool keeps_sign;
  Grids grids = grids_of(shape, passes);
  Turning turned{shape};

  // Keeps the decoded points in `spare`, which is as long as the array. They fill at most two thirds of it, so
  // there is room to align them. Returns the number of exact values.
  i64 encode(const Real* data, Symbols symbols, void* spare, const Workers& workers) const {
    const Triple finest = passes.back().halvings_before();
    size_t room = product(shape) * sizeof(Real);
    const size_t needed = product(extents(shape, finest)) * sizeof(Real);
    std::align(room - needed >= VECTOR_BYTES ? VECTOR_BYTES : sizeof(Real), needed, spare, room);
    const Canvas<Real> canvas{static_cast<Real*>(spare), turned(shape), turned(finest)};
    return refine<true>(data, reinterpret_cast<const u8*>(data), canvas, symbols, workers);
  }

  // `anchors` are the points that are known before the first pass. The array comes out turned.
  void decode(const u8* anchors, Symbols symbols, Real* out, const Workers& workers) const {
    refine<false>(nullptr, anchors, {out, turned(shape), {}}, symbols, workers);
  }

 private:
  void set_anchors(const u8* anchors, const Canvas<Real>& canvas) const {
    const Triple halvings = passes.empty() ? Triple{} : passes[0].halvings_before(), counts = extents(shape, halvings);
    const Level<Real> level = canvas.level(turned(halvings));
    for (i64 z = 0; z < counts[Z]; ++z)
      for (i64 y = 0; y < counts[Y]; ++y)
        for (i64 x = 0; x < counts[X]; ++x, anchors += sizeof(Real))
          *level.at(turned(Triple{z, y, x})) = load<Real>(anchors);
  }

  template <bool Encodes>
  i64 refine(const Real* data, const u8* anchors, const Canvas<Real>& canvas, Symbols symbols,
             const Workers& workers) const {
    set_anchors(anchors, canvas);
    PerThread<SplineBuffers<Real>> buffers(workers.for_values(product(shape)));
    i64 exact_values = 0;
    for (u64 number = 0; number < passes.size(); ++number) {
      const Pass pass = turned(passes[number]);
      const Grid grid = turned(grids[number]);
      const bool is_along_x = pass.axis == X;
      const RowCoder<Real, Encodes> coder{steps[pass.tightening], Stencil<Real>::numbered(pass.stencil), keeps_sign,
                                          is_along_x, is_along_x || grid.strides[X] == 2};
      exact_values += PassRunner<Real, Encodes>(pass, grid, coder, data, canvas).run(symbols, workers, buffers);
    }
    return exact_values;
  }
};

}  // namespace gpress::TARGET::cuszi
