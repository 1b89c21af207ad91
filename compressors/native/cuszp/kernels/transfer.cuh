// Sheets between the array and shared memory. Neighbouring threads always touch neighbouring
// addresses: 16 bytes each where the rows are aligned, one value each where they are not.
#pragma once
#include "format.cuh"

// A sheet's place in memory. A contiguous sheet counts as one long row.
template <class T>
struct alignas(16) Extent {
  T* origin;
  u32 rows, length;

  DEVICE u32 values() const { return rows * length; }
};

template <class L, class T>
DEVICE Extent<T> extent_of(const Sheet& sheet, T* array, const Window& window) {
  T* origin = array + sheet.origin_in(window);
  if constexpr (L::contiguous) return {origin, 1, sheet.values()};
  else return {origin, sheet.rows, sheet.columns};
}

// One bit for each slot of this lane's patch that lies inside the array.
template <class L, class T>
DEVICE u32 slots_inside(const Extent<T>& extent) {
  if constexpr (L::contiguous) return low_bits(min(max(int(extent.length - lane() * L::slots), 0), L::slots));
  const int rows = max(int(extent.rows - L::top()), 0);
  const int columns = min(max(int(extent.length - L::left()), 0), 4);
  return low_bits(columns) * 0x11111111 & low_bits(4 * rows);
}

template <class T>
constexpr int WIDE = 16 / sizeof(T);

template <class L, class T>
DEVICE bool allows_wide_access(const Extent<T>& extent, u32 pitch) {
  const u32 lengths = L::contiguous ? extent.length : pitch;
  return (u64(extent.origin) | lengths * sizeof(T)) % 16 == 0;
}

// The turn-th access of one of Threads threads that sweep a sheet together, Count values at a time.
template <class L, int Threads, int Count>
struct Access {
  static constexpr u32 row_length = L::contiguous ? SHEET_CAPACITY : L::width;
  static constexpr u32 stride = Threads * Count;
  static constexpr int turns = (L::values + stride - 1) / stride;
  u32 place, row, column;

  // Both sizes are powers of two, so the thread's and the turn's shares never carry.
  DEVICE Access(u32 thread, u32 turn)
      : place(L::swizzle(thread * Count + turn * stride)),
        row(thread * Count / row_length + turn * stride / row_length),
        column(thread * Count % row_length + turn * stride % row_length) {}

  template <class T>
  DEVICE bool is_inside(const Extent<T>& extent) const {
    return (L::contiguous || row < extent.rows) && column < extent.length;
  }
};

template <class L, int Count, class T>
DEVICE void start_fetch_by(const Extent<const T>& extent, u32 pitch, T* sheet) {
  using Step = Access<L, 32, Count>;
  const Step first(lane(), 0);
  const T* start = extent.origin + (first.row * pitch + first.column);
#pragma unroll
  for (int turn = 0; turn < Step::turns; ++turn) {
    const Step step(lane(), turn), shift(0, turn);
    start_copy<Count>(sheet + step.place, start + u64(shift.row) * pitch + shift.column,
                      step.is_inside(extent));
  }
}

// A warp starts to copy a sheet into shared memory, with zeros for what lies outside the array.
template <class L, class T>
DEVICE void start_fetch(const Extent<const T> extent, u32 pitch, T* sheet) {
  if (allows_wide_access<L>(extent, pitch)) start_fetch_by<L, WIDE<T>>(extent, pitch, sheet);
  else if (extent.rows == L::height)  // as a constant, it spares a test per row
    start_fetch_by<L, 1, T>({extent.origin, L::height, extent.length}, pitch, sheet);
  else start_fetch_by<L, 1>(extent, pitch, sheet);
}

// A warp visits the values inside the array, and is given each one's rank, row by row, and address.
// Rows are rotated so that its accesses start on a boundary, since partial sectors are slow to write.
template <class L, class T, class Visit>
DEVICE void for_each_value(const Extent<T>& extent, u32 pitch, Visit visit) {
  using Step = Access<L, 32, 1>;
#pragma unroll 8
  for (int turn = 0; turn < 32; ++turn) {
    Step step(lane(), turn);
    T* row = extent.origin + step.row * pitch;
    step.column = (step.column - u32(u64(row)) / u32(sizeof(T))) % Step::row_length;
    if (step.is_inside(extent)) visit(step.row * extent.length + step.column, row + step.column);
  }
}

// A warp starts to copy words of the stream into shared memory. Most sheets take one turn of the loop.
DEVICE void start_reading(const u32* words, u32 count, u32* shared) {
#pragma unroll 1
  for (u32 first = lane(); first < count; first += 4 * 32) {
#pragma unroll
    for (u32 i = 0; i < 4 * 32; i += 32)
      if (first + i < count) start_copy<1>(shared + first + i, words + first + i, true);
  }
}
