// Moves sheets between an array and the lanes.
#pragma once
#include "lanes.hpp"
#include "prefetch.hpp"

namespace gpress::TARGET::cuszp {

// A window of the folded array, in memory of its own. `Bits` is const for an input.
template <class Bits>
class Box {
  using Value = std::remove_const_t<Bits>;
  using Grid = std::array<Value, SHEET_CAPACITY + SLOTS>;  // a sheet's rows, and room for runs that overlap

 public:
  Box(const Geometry& geometry, const Window& window, Bits* values)
      : geometry_(geometry),
        window_(window),
        values_(values),
        pitch_(window.length[2]),
        in_array_(patches(pitch_)),
        in_grid_(patches(geometry.sheet_width)) {}

  bool holds(const Place& place) const {
    const auto within = [&](int axis, u64 first, u64 count) {
      return first >= window_.start[axis] && first + count <= window_.start[axis] + window_.length[axis];
    };
    return within(0, place.plane, 1) && within(1, place.top, place.rows) && within(2, place.left, place.columns);
  }

  // A bit for each slot that lies inside the array.
  Lanes inside(const Place& place) const {
    if (place.values() == SHEET_CAPACITY) return ~Lanes{};
    const int width = geometry_.patch_width, height = geometry_.patch_height;
    const u64 first_column = low_bits(geometry_.patch_slots) / low_bits(width);
    Lanes slots;
    for (int lane = 0; lane < LANES; ++lane) {
      const int rows = std::clamp(place.rows - down(lane) * height, 0, height);
      const int columns = std::clamp(place.columns - across(lane) * width, 0, width);
      slots[lane] = first_column * low_bits(columns) & low_bits(rows * width);
    }
    return slots;
  }

  // Slots outside the array get the corner's value, which changes no extreme and no set of bits.
  void read(const Place& place, Sheet<Value>& sheet) const {
    const Bits* from = corner(place);
    if (place.values() == SHEET_CAPACITY) return read(from, in_array_, sheet);
    Grid grid;
    grid.fill(*from);
    copy_rows(place, from, pitch_, grid.data(), geometry_.sheet_width);
    read(grid.data(), in_grid_, sheet);
    std::fill(flat(sheet) + LANES * geometry_.patch_slots, flat(sheet) + SHEET_CAPACITY, *from);
  }

  void write(const Place& place, const Sheet<Value>& sheet) const {
    if (place.values() == SHEET_CAPACITY) return write(sheet, corner(place), in_array_);
    Grid grid;
    write(sheet, grid.data(), in_grid_);
    copy_rows(place, grid.data(), geometry_.sheet_width, corner(place), pitch_);
  }

  // These two take the values inside the array, row by row, as a raw tile has them.
  void read_rows(const Place& place, Value* to) const { copy_rows(place, corner(place), pitch_, to, place.columns); }
  void write_rows(const Place& place, const Value* from) const {
    copy_rows(place, from, place.columns, corner(place), pitch_);
  }

  Prefetcher prefetcher(const Place& place) const {
    if (!place.rows || !holds(place) || pitch_ == static_cast<u64>(place.columns)) return {};
    return {corner(place), sizeof(Value) * pitch_, place.rows, sizeof(Value) * place.columns};
  }

 private:
  struct Patches {
    Lanes starts;
    u64 stride;
  };

  int across(int lane) const { return lane & (geometry_.lanes_across - 1); }
  int down(int lane) const { return lane >> __builtin_ctz(geometry_.lanes_across); }

  // A patch of another width than a run's is as wide as the array, so its values lie together.
  Patches patches(u64 pitch) const {
    static_assert(USUAL_PATCH_WIDTH == RUN);
    Patches result{{}, geometry_.patch_width == RUN ? pitch : RUN};
    for (int lane = 0; lane < LANES; ++lane)
      result.starts[lane] = pitch * geometry_.patch_height * down(lane) + u64(across(lane)) * geometry_.patch_width;
    return result;
  }

  Bits* corner(const Place& place) const {
    const u64 row = (place.plane - window_.start[0]) * window_.length[1] + place.top - window_.start[1];
    return values_ + row * pitch_ + (place.left - window_.start[2]);
  }

  static void read(const Value* from, const Patches& patches, Sheet<Value>& sheet) {
    gather(from, patches.starts, patches.stride, SLOTS / RUN, sheet.data());
  }

  static void write(const Sheet<Value>& sheet, Value* to, const Patches& patches) {
    scatter(sheet.data(), SLOTS / RUN, to, patches.starts, patches.stride);
  }

  static void copy_rows(const Place& place, const Value* from, u64 from_pitch, Value* to, u64 to_pitch) {
    const u64 bytes = sizeof(Value) * place.columns;
    if (from_pitch == to_pitch && to_pitch == static_cast<u64>(place.columns))
      std::memcpy(to, from, bytes * place.rows);
    else
      for (int row = 0; row < place.rows; ++row) std::memcpy(to + row * to_pitch, from + row * from_pitch, bytes);
  }

  const Geometry& geometry_;
  Window window_;
  Bits* values_;
  u64 pitch_;
  Patches in_array_, in_grid_;
};

}  // namespace gpress::TARGET::cuszp
