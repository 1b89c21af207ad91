// Encodes or decodes the new points in a tile's rows. A shortcut without branches takes each row first. The few
// that turn out to need more are done again, with every case that the format has.
#pragma once
#include "stencil.hpp"
#include "tile.hpp"

namespace gpress::TARGET::cuszi {

constexpr int STRETCH = 8;  // so many new points along the axis share one anchor; see `Corrector`

template <class Real>
struct Row {
  i64 z, y;               // in the tile
  const Real* around[4];  // two known points on either side
  const Real* anchors;    // along x, only every eighth is one
  const Real* fetched;    // known points on the canvas; the next tile's are prefetched from here
  const Real* originals;  // for the encoder
  Real* out;              // null if nothing will read them. Along x, it gets the known points too
  u32* codes;             // for the decoder, null if all are zero
  bool is_coarse;         // whether any anchor may narrow the step
};

// The largest of many magnitudes, or a little more. It is NaN if any was.
template <class Real>
class Largest {
 public:
  INLINE void add(Vector<Real> sizes) { words_ = larger(words_, bit_cast<Vector<u32>>(sizes)); }
  INLINE auto is_below(Real limit) const { return bit_cast<Vector<Real>>(words_) < limit; }

 private:
  Vector<u32> words_{};
};

// What is the same for all the rows of a tile.
template <class Real, bool Encodes>
struct RowCoder {
  using Reals = Vector<Real>;
  using Words = WordsFor<Real>;
  static constexpr i64 WIDTH = PER_VECTOR<Real>;

  Steps<Real> steps;
  Stencil<Real> stencil;
  bool keeps_sign, is_along_x;
  bool skips_originals;                  // whether only every other one counts
  i64 canvas_ahead = 0, data_ahead = 0;  // from this tile to the next

  // Returns all the encoder's codes, ORed.
  u32 run(const Row<Real>* rows, Tile& tile) const {
    const i64 count = tile.size()[Z] * tile.size()[Y];
    Words any{};
    u64 unusual = ALL_SLOTS >> (64 - count);
    if (!keeps_sign && steps.scale == 1)
      unusual = is_along_x ? try_shortcut<true>(rows, count, tile.size()[X], any)
                           : try_shortcut<false>(rows, count, tile.size()[X], any);
    for (; unusual; unusual &= unusual - 1) any |= run_in_full(rows[__builtin_ctzll(unusual)], tile);
    for (i64 each = 0; !Encodes && tile.has_exact() && each < count; ++each)
      tile.restore_exact(rows[each].z, rows[each].y, rows[each].out + is_along_x, 1 + is_along_x);
    return or_of_lanes(any);
  }

 private:
  struct Extremes {
    Largest<Real> roughness, error, steps;
    Words codes{};
  };

  // Returns a bit for each row that it could not do.
  template <bool AlongX>
  __attribute__((noinline)) u64 try_shortcut(const Row<Real>* rows, i64 count, i64 width, Words& all_codes) const {
    const RowCoder own = *this;  // so that no store can be taken to change it
    u64 unusual = 0;
    Words any{};
    for (i64 each = 0; each < count; ++each) {
      const Row<Real> row = rows[each];
      Extremes seen;
      if (!row.is_coarse) {
        i64 x = 0;
        for (; x + WIDTH <= width; x += WIDTH) {
          own.prefetch_next_tile<AlongX>(row, x);
          own.shortcut<AlongX>(row, x, WIDTH, seen);
        }
        if (x < width) own.shortcut<AlongX>(row, x, width - x, seen);
      }
      auto is_usual = seen.roughness.is_below(own.steps.tame_below);
      if (Encodes) is_usual &= seen.error.is_below(own.steps.limit) & seen.steps.is_below(MAX_CODE<Real>);
      if (all_of(is_usual) && !row.is_coarse) any |= seen.codes;
      else unusual |= u64{1} << each;
    }
    all_codes = any;
    return unusual;
  }

  // Lanes beyond the end of the row hold zeros, which give a code of zero.
  template <bool AlongX>
  INLINE void shortcut(const Row<Real>& row, i64 x, i64 count, Extremes& seen) const {
    const Around<Real> around = take_around(row, x, count, AlongX);
    Reals decoded = around.smooth(stencil);
    seen.roughness.add(around.roughness());
    if constexpr (Encodes) {
      const Reals original = take_originals(row, x, count, AlongX || skips_originals);
      const Reals sum = (decoded - original) * steps.inverse_step + Codes<Real>::ROUNDER;
      const Reals whole = sum - Codes<Real>::ROUNDER;
      decoded -= whole * steps.step;
      seen.error.add(magnitude(original - decoded));
      seen.steps.add(magnitude(whole));
      seen.codes |= Codes<Real>::from_sum(sum);
      store(row.codes + x, Codes<Real>::from_sum(sum));
    } else if (row.codes) {
      decoded -= Codes<Real>::to_steps(load<Words>(row.codes + x)) * steps.step;
    }
    put(row, x, count, AlongX, around.left, decoded);
  }

  __attribute__((noinline)) Words run_in_full(const Row<Real> row, Tile& tile) const {
    const RowCoder own = *this;
    Words any{};
    for (i64 x = 0, width = tile.size()[X]; x < width; x += WIDTH) {
      const i64 count = std::min(width - x, WIDTH);
      if (own.is_along_x) own.prefetch_next_tile<true>(row, x);
      else own.prefetch_next_tile<false>(row, x);
      const Around<Real> around = take_around(row, x, count, false);
      Corrector<Real> corrector(own.steps, own.keeps_sign, around.interpolate(own.stencil, own.steps.tame_below));
      if (row.is_coarse) corrector.narrow(take_anchors(row, x, count, own.is_along_x));
      Reals decoded;
      if constexpr (Encodes) {
        const auto encoded = corrector.encode(take_originals(row, x, count, own.skips_originals));
        if (encoded.exact_lanes) tile.mark_exact(row.z, row.y, x, encoded.exact_lanes);
        store(row.codes + x, encoded.codes);
        decoded = encoded.decoded, any |= encoded.codes;
      } else {
        decoded = corrector.decode(row.codes ? load<Words>(row.codes + x) : Words{});
      }
      put(row, x, count, own.is_along_x, around.left, decoded);
    }
    return any;
  }

  // Rows are too short for the processor to see what comes next.
  template <bool AlongX>
  INLINE void prefetch_next_tile(const Row<Real>& row, i64 x) const {
    fetch(row.fetched, x, canvas_ahead, false);
    if (!AlongX) fetch(row.around[0], x, canvas_ahead, false);
    if (Encodes) fetch(row.originals, x, data_ahead, AlongX || skips_originals);
    if (!Encodes || row.out) fetch(row.out, x, canvas_ahead, AlongX);
  }

  // Not a lambda: GCC drops a call that does nothing but prefetch.
  static INLINE void fetch(const Real* start, i64 x, i64 ahead, bool is_twice_as_long) {
    prefetch(start, (is_twice_as_long ? 2 * x : x) + ahead);
    if (is_twice_as_long && VECTOR_BYTES == 64) prefetch(start, 2 * x + WIDTH + ahead);
  }

  static INLINE Around<Real> take_around(const Row<Real>& row, i64 x, i64 count, bool is_one_line) {
    const auto take = [&](int each) INLINE_LAMBDA {
      return load_some((is_one_line ? row.around[0] + each : row.around[each]) + x, count);
    };
    return Around<Real>::of(take(0), take(1), take(2), take(3));
  }

  struct StartOfStretch {
    static constexpr int source(int lane, int /*lanes*/) { return lane & -STRETCH; }
  };

  static INLINE Reals take_anchors(const Row<Real>& row, i64 x, i64 count, bool is_along_x) {
    if (is_along_x && WIDTH <= STRETCH) return broadcast(row.anchors[x & -STRETCH]);
    const Reals anchors = load_some(row.anchors + x, count);
    return is_along_x ? shuffle<StartOfStretch>(anchors, anchors) : anchors;
  }

  // Of two vectors that overlap by one lane, so that nothing is read beyond the last one that is taken.
  struct EveryOther {
    static constexpr int source(int lane, int lanes) { return 2 * lane + (2 * lane >= lanes); }
  };

  static INLINE Reals take_originals(const Row<Real>& row, i64 x, i64 count, bool skips) {
    if (!skips) return load_some(row.originals + x, count);
    const Real* from = row.originals + 2 * x;
    const Reals second = 2 * count > WIDTH ? load_some(from + WIDTH - 1, 2 * count - WIDTH) : Reals{};
    return shuffle<EveryOther>(load_some(from, std::min(2 * count - 1, WIDTH)), second);
  }

  static INLINE void put(const Row<Real>& row, i64 x, i64 count, bool is_along_x, Reals known, Reals decoded) {
    if (Encodes && !row.out) return;
    if (!is_along_x) return store_some(row.out + x, decoded, count);
    store_some(row.out + 2 * x, shuffle<ZipRuns<1, 0>>(known, decoded), std::min(2 * count, WIDTH));
    if (2 * count > WIDTH)
      store_some(row.out + 2 * x + WIDTH, shuffle<ZipRuns<1, 1>>(known, decoded), 2 * count - WIDTH);
  }
};

}  // namespace gpress::TARGET::cuszi
