// A mode turns the codes of a tile's sheets into words, and back, one sheet after another.
#pragma once
#include "predict.hpp"
#include "rice.hpp"

namespace gpress::TARGET::cuszp {

// What a mode may use besides a sheet's codes.
struct Surroundings {
  Lanes inside;
  const Sheet<u32>* behind;  // null unless the sheet follows that one
  bool has_large_codes;      // in either
  bool has_outliers;
};

struct Packed {
  u32 flags;      // five bits for the sheet's directory entry
  bool is_blank;  // nothing was left to code after prediction
};

// --- Mode `tiled`: a Lorenzo predictor over axes that are chosen for each sheet, then Rice codes.

constexpr int SELECTOR_SHIFT = 3;

inline Packed pack_tiled(const Sheet<u32>& codes, const Geometry& geometry, const Surroundings& around, Writer& out,
                         Prefetcher& ahead) {
  ahead.step();
  const auto choose = around.has_large_codes ? choose_axes<true> : choose_axes<false>;
  const u32 axes = choose(codes, around.behind, geometry, around.inside), corner = codes[0][0];
  ahead.step();
  Sheet<u32> residuals;
  if (around.behind && axes & ALONG_Z) {
    for (int slot = 0; slot < SLOTS; ++slot) residuals[slot] = codes[slot] - (*around.behind)[slot];
  } else {
    out.put(corner);
    for (int slot = 0; slot < SLOTS; ++slot) residuals[slot] = codes[slot] - corner;
  }
  ahead.step();
  difference_in_plane(residuals, geometry, axes);
  clear_outside(residuals, around.inside);

  const RiceEncoder rice(residuals, ahead);
  if (rice.is_blank() && !around.has_outliers) return {axes, true};
  return {axes | rice.write(out) << SELECTOR_SHIFT, false};
}

inline void unpack_tiled(Reader& in, u32 flags, const Geometry& geometry, const Sheet<u32>& behind, Sheet<u32>& codes,
                         Prefetcher& ahead) {
  const u32 corner = flags & ALONG_Z ? 0 : in.get();
  if (in.remaining()) {
    read_rice(in, flags >> SELECTOR_SHIFT, codes, ahead);
    ahead.step();
    accumulate_in_plane(codes, geometry, flags);
  } else {
    codes = {};
  }
  ahead.step();
  if (flags & ALONG_Z)
    for (int slot = 0; slot < SLOTS; ++slot) codes[slot] = codes[slot] + behind[slot];
  else
    for (Lanes& row : codes) row = row + corner;
}

// --- Modes `fixed`, `plain` and `outlier`: one width for 32 successive values. A sheet has a byte for each
// patch, then each patch's signs and planes, then the first values that were set apart.

constexpr u32 APART_FLAG = 128;

struct Widths {
  Lanes planes, first_bytes;

  Lanes words() const { return (planes + 1) & ((planes | first_bytes) != 0); }
};

// Sets a patch's first value apart where that is strictly smaller.
inline Widths choose_widths(const Sheet<u32>& magnitudes, bool first_apart) {
  Lanes ones{};
  for (int slot = 1; slot < SLOTS; ++slot) ones = ones | magnitudes[slot];
  Widths widths;
  for (int lane = 0; lane < LANES; ++lane) {
    const int first = bit_length(magnitudes[0][lane]), others = bit_length(ones[lane]);
    const int plain = std::max(first, others), bytes = divide_up(first, 8);
    const bool is_apart = first_apart && bytes + 4 * others < 4 * plain;
    widths.planes[lane] = is_apart ? others : plain;
    widths.first_bytes[lane] = is_apart ? bytes : 0;
  }
  return widths;
}

inline void write_firsts(const Lanes& firsts, const Lanes& bytes, Writer& out) {
  u8* to = reinterpret_cast<u8*>(out.cursor);
  u32 total = 0;
  for_each_bit(ballot(bytes), [&](int lane) {
    store(to + total, u64{firsts[lane]});  // its zeros pad the last word
    total += bytes[lane];
  });
  out.claim(divide_up(total, 4U));
}

inline Lanes read_firsts(Reader& in, const Lanes& bytes) {
  const u8* from = reinterpret_cast<const u8*>(in.take(divide_up(sum_of(bytes), 4U)));
  Lanes firsts{};
  for_each_bit(ballot(bytes), [&](int lane) {
    firsts[lane] = load<u32>(from) & low_bits(static_cast<int>(8 * bytes[lane]));
    from += bytes[lane];
  });
  return firsts;
}

inline Packed pack_blocks(const Sheet<u32>& codes, u32 method, const Lanes& inside, Writer& out) {
  Sheet<u32> magnitudes;
  Lanes signs{};
  for (int slot = 0; slot < SLOTS; ++slot) {
    const Lanes before = slot > 0 && method != GPRESS_CUSZP_FIXED ? codes[slot - 1] : Lanes{};
    const Lanes residual = (codes[slot] - before) & has_slot(inside, slot), negative = is_negative(residual);
    magnitudes[slot] = negated_where(negative, residual);
    signs = signs | (negative & (1U << slot));
  }
  const Widths widths = choose_widths(magnitudes, method == GPRESS_CUSZP_OUTLIER);
  const Lanes is_apart = widths.first_bytes != 0, firsts = magnitudes[0];
  magnitudes[0] = firsts & ~is_apart;

  const Lanes headers = widths.planes | (is_apart & (((widths.first_bytes - 1) << 5) | APART_FLAG));
  std::copy_n(headers.data(), LANES, reinterpret_cast<u8*>(out.claim(LANES / 4)));
  Lanes starts;
  u32* words = out.claim(exclusive_scan(widths.words(), starts));
  write_planes(magnitudes, static_cast<int>(largest_of(widths.planes)), words + 1, starts);
  for (int lane = 0; lane < LANES; ++lane) words[starts[lane]] = signs[lane];
  write_firsts(firsts, widths.first_bytes, out);
  return {0, false};
}

inline void unpack_blocks(Reader& in, u32 method, Sheet<u32>& codes) {
  Lanes headers, starts, signs;
  std::copy_n(reinterpret_cast<const u8*>(in.take(LANES / 4)), LANES, headers.data());
  const Lanes is_apart = headers >= APART_FLAG;
  const Widths widths{select(is_apart, headers & 31, by_parts(smaller<Words>, headers, 32U)),
                      is_apart & (((headers >> 5) & 3) + 1)};
  const u32* words = in.take(exclusive_scan(widths.words(), starts));
  read_planes(words + 1, starts, widths.planes, codes);
  for (int lane = 0; lane < LANES; ++lane) signs[lane] = words[starts[lane]];  // on zeros, any signs will do
  codes[0] = codes[0] | read_firsts(in, widths.first_bytes);

  for (int slot = 0; slot < SLOTS; ++slot) {
    const Lanes before = slot > 0 && method != GPRESS_CUSZP_FIXED ? codes[slot - 1] : Lanes{};
    codes[slot] = before + negated_where(has_slot(signs, slot), codes[slot]);
  }
}

}  // namespace gpress::TARGET::cuszp
