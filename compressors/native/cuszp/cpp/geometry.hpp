// How an array is cut into patches, sheets and tiles. geometry.py explains the choices.
#pragma once
#include <algorithm>
#include <array>
#include <optional>

#include "codec.hpp"

namespace gpress::TARGET::cuszp {

constexpr int LANES = 32, SLOTS = 32, SHEET_CAPACITY = LANES * SLOTS;
constexpr int USUAL_PATCH_WIDTH = 4, MAX_PATCH_WIDTH = 15;

// Where a sheet lies in the folded array.
struct Place {
  u64 plane, top, left;
  int rows, columns;  // that lie inside the array
  bool follows;       // the tile's previous sheet is the one behind

  int values() const { return rows * columns; }
};

// Of a tile's sheets.
struct Places {
  std::array<Place, 8> at;
  int count;

  const Place* begin() const { return at.data(); }
  const Place* end() const { return at.data() + count; }
};

struct Geometry {
  u64 depth, height, width;
  int patch_width, lanes_across, tile_sheets;

  int patch_height = SLOTS / patch_width, patch_slots = patch_height * patch_width;
  int sheet_width = patch_width * lanes_across, sheet_height = patch_height * (LANES / lanes_across);
  u64 piles_across = divide_up<u64>(width, sheet_width);
  u64 piles = piles_across * divide_up<u64>(height, sheet_height);
  u64 sheets = piles * depth, tiles = divide_up<u64>(sheets, tile_sheets);

  // Sheets are numbered by layer, then pile, then plane. A tile past the last has none.
  Places locate(u64 tile) const {
    const u64 layer = std::min(tile / piles, depth / tile_sheets), first_plane = layer * tile_sheets;
    const u64 layer_depth = std::min<u64>(depth - first_plane, tile_sheets);
    Places places{};
    if (tile >= tiles) return places;
    places.count = static_cast<int>(std::min<u64>(sheets - tile * tile_sheets, tile_sheets));
    const u64 in_layer = (tile - layer * piles) * tile_sheets, pile = in_layer / layer_depth;
    u64 level = in_layer % layer_depth, top = pile / piles_across * sheet_height,
        left = pile % piles_across * sheet_width;
    for (int position = 0; position < places.count; ++position) {
      const auto rows = static_cast<int>(std::min<u64>(height - top, sheet_height));
      const auto columns = static_cast<int>(std::min<u64>(width - left, sheet_width));
      places.at[position] = {first_plane + level, top, left, rows, columns, position > 0 && level > 0};
      if (++level < layer_depth) continue;
      level = 0;
      left = left + sheet_width < width ? left + sheet_width : 0;
      if (left == 0) top += sheet_height;
    }
    return places;
  }
};

struct Fraction {
  u64 numerator, denominator;

  bool operator<(const Fraction& other) const {
    return u128{numerator} * other.denominator < u128{other.numerator} * denominator;
  }
};

// Among the layouts of one folding: the occupancy, over one plus the cost of the sheets' borders.
inline Fraction merit(const Geometry& layout) {
  const bool splits_sectors = layout.width % layout.tile_sheets && layout.piles_across > 1;
  const u64 side_weight = !splits_sectors ? 1 : layout.depth > 1 ? 16 : 4;
  const u64 columns = std::min<u64>(layout.sheet_width, layout.width);
  const u64 rows = std::min<u64>(layout.sheet_height, layout.height);
  return {columns * rows, layout.piles * (columns * rows + 2 * (side_weight * rows + columns))};
}

inline Geometry best_layout(u64 depth, u64 height, u64 width, int tile_sheets) {
  Geometry best{depth, height, width, USUAL_PATCH_WIDTH, LANES, tile_sheets};
  const auto consider = [&](int patch_width, int lanes_across) {
    const Geometry layout{depth, height, width, patch_width, lanes_across, tile_sheets};
    if (merit(best) < merit(layout)) best = layout;
  };
  for (int lanes = LANES / 2; lanes > 0; lanes /= 2) consider(USUAL_PATCH_WIDTH, lanes);
  if (depth == 1 && width <= MAX_PATCH_WIDTH) consider(static_cast<int>(width), 1);
  return best;
}

inline Fraction occupancy_up_to_half(const Geometry& view) {
  return std::min(Fraction{view.height * view.width, view.piles * SHEET_CAPACITY}, Fraction{1, 2});
}

inline Geometry choose_geometry(const Job& job) {
  constexpr u64 MAX_WIDTH = 1 << 24;
  const int tile_sheets = static_cast<int>(32 / job.value_bytes);
  const u64 values = count_values(job);
  u64 rank = 0, rows = 1, columns = 1;  // of the axes with more than one value
  for (u32 axis = 0; axis < job.rank; ++axis) {
    if (job.shape[axis] == 1 || job.method != GPRESS_CUSZP_TILED) continue;
    ++rank;
    rows = columns;
    columns = job.shape[axis];
  }

  std::optional<Geometry> best;
  const auto consider = [&](const Geometry& view) {
    if (view.width < MAX_WIDTH && (!best || occupancy_up_to_half(*best) < occupancy_up_to_half(view))) best = view;
  };
  const u64 planes = values / rows / columns;
  if (rank >= 3) consider(best_layout(planes, rows, columns, tile_sheets));
  if (rank >= 2) consider(best_layout(1, planes * rows, columns, tile_sheets));
  if (rank >= 3) consider(best_layout(1, planes, rows * columns, tile_sheets));
  const Geometry line{1, values, 1, 1, 1, tile_sheets};
  consider(line);
  return best.value_or(line);
}

}  // namespace gpress::TARGET::cuszp
