// Where values lie. A lane holds a patch, a warp a sheet of 32 patches, a block a tile of sheets.
// geometry.py chooses the layout and fills the structures below.
#pragma once
#include "memory.cuh"

// One value per slot of a lane's patch, row by row. Index it with constants only, so that it
// stays in registers.
using Patch = u32[32];

constexpr int SHEET_CAPACITY = 1024;

// A tile is 32 KiB of input in either precision.
template <class T>
constexpr int TILE_SHEETS = 32 / sizeof(T);

template <int PatchWidth, int LanesAcross, bool Stacked>
struct Layout {
  static constexpr int patch_width = PatchWidth;
  static constexpr int patch_height = 32 / PatchWidth;
  static constexpr int slots = patch_width * patch_height;
  static constexpr int lanes_across = LanesAcross;
  static constexpr int lanes_down = 32 / LanesAcross;
  static constexpr int width = patch_width * lanes_across;
  static constexpr int height = patch_height * lanes_down;
  static constexpr int values = width * height;
  // The array has more than one plane.
  static constexpr bool stacked = Stacked;
  // Unusual patches are chosen only to span the array's whole width.
  static constexpr bool contiguous = PatchWidth != 4;
  static_assert(!contiguous || (LanesAcross == 1 && !Stacked));
  // How many successive slots are neighbours in memory, aligned for one access.
  static constexpr int run = slots == 32 ? 4 : 1;

  static DEVICE u32 left() { return lane() % lanes_across * patch_width; }
  static DEVICE u32 top() { return lane() / lanes_across * patch_height; }
  static DEVICE u32 column(u32 slot) { return left() + slot % patch_width; }
  static DEVICE u32 row(u32 slot) { return top() + slot / patch_width; }

  // Place in shared memory of a sheet's n-th value. In narrow sheets, lanes one above the other
  // would meet in the same banks, so their runs are permuted.
  static constexpr u32 swizzled_bits = run == 4 && lanes_across < 8 ? (8 - lanes_across) * 4 : 0;
  static DEVICE u32 swizzle(u32 n) { return n ^ ((n >> 3) & swizzled_bits); }
  static DEVICE u32 place_of(u32 slot) { return swizzle(row(slot) * width + column(slot)); }

  // Written so, a constant slot becomes an offset in the instruction.
  template <class T>
  static DEVICE T* slot_in(T* sheet, u32 slot) {
    if constexpr (swizzled_bits) return sheet + place_of(slot);
    else return sheet + place_of(0) + (slot / patch_width * width + slot % patch_width);
  }

  // A set of slots has a word per lane. Returns its bits for the Count values from a place on.
  template <int Count>
  static DEVICE u32 slots_from(const u32* set, u32 place) {
    const u32 n = swizzle(place), y = n / width, x = n % width;
    if constexpr (Count > run)
      return (slots_from<Count / 2>(set, place) & low_bits(Count / 2)) |
             slots_from<Count / 2>(set, place + Count / 2) << Count / 2;
    else if constexpr (contiguous) return set[n / slots % 32] >> n % slots;
    else return set[y / patch_height * lanes_across + x / 4] >> (y % patch_height * 4 + x % 4);
  }
};

// Division by a number that is fixed for the launch, as a multiplication.
struct Divisor {
  u64 reciprocal;  // (2^64 - 1) / value
  u32 value;

  DEVICE u32 quotient(u32 n) const { return __umul64hi(reciprocal, n + 1); }
};

// The array, folded to three axes. A pile is the sheets at one (y, x); a layer is TILE_SHEETS planes.
struct Shape {
  Divisor piles, piles_across;
  Divisor last_layer_depth;  // of the planes left after the whole layers
  u64 height;
  u32 width, whole_layers, sheets, tiles;
};

// The part of the array that is in memory. Its edges never cut a sheet.
struct Window {
  u64 top, height;
  u32 front, depth, left, width;
};

struct Sheet {
  u64 top;
  u32 plane, left;
  u32 rows, columns;  // inside the array; no rows if the tile ends before this sheet
  bool follows;       // the tile's previous sheet is the one behind this

  DEVICE u32 values() const { return rows * columns; }

  DEVICE bool lies_in(const Window& window) const {
    return plane - window.front < window.depth && top - window.top < window.height &&
           left - window.left < window.width;
  }
  DEVICE u64 origin_in(const Window& window) const {
    return ((plane - window.front) * window.height + (top - window.top)) * window.width +
           (left - window.left);
  }
};

// Sheets are numbered by layer, then pile, then plane. A shallow last layer therefore packs several
// piles into a tile and leaves no warp idle.
template <class T, class L>
DEVICE Sheet locate_sheet(const Shape& shape, u32 tile, u32 position) {
  const u32 number = tile * TILE_SHEETS<T> + position;
  u32 pile = number, layer = 0, level = 0;
  if constexpr (L::stacked) {
    layer = min(shape.piles.quotient(tile), shape.whole_layers);
    const u32 in_layer = number - layer * shape.piles.value * TILE_SHEETS<T>;
    const bool whole = layer < shape.whole_layers;
    pile = whole ? in_layer / TILE_SHEETS<T> : shape.last_layer_depth.quotient(in_layer);
    level = in_layer - pile * (whole ? TILE_SHEETS<T> : shape.last_layer_depth.value);
  }
  const u32 down = L::contiguous ? pile : shape.piles_across.quotient(pile);

  Sheet sheet;
  sheet.plane = layer * TILE_SHEETS<T> + level;
  sheet.top = u64(down) * L::height;
  sheet.left = L::contiguous ? 0 : (pile - down * shape.piles_across.value) * L::width;
  sheet.rows = number < shape.sheets ? min(shape.height - sheet.top, u64(L::height)) : 0;
  sheet.columns = L::contiguous ? L::width : min(shape.width - sheet.left, u32(L::width));
  sheet.follows = position > 0 && level > 0;
  return sheet;
}

DEVICE bool has_slot(u32 slots, u32 slot) { return slots & (1u << slot); }

template <class L, class T>
DEVICE void read_patch(const T* sheet, T (&patch)[32]) {
#pragma unroll
  for (int slot = 0; slot < L::slots; slot += L::run) {
    const Vector<T, L::run> run = vector_at<L::run>(L::slot_in(sheet, slot));
#pragma unroll
    for (int i = 0; i < L::run; ++i) patch[slot + i] = run.at[i];
  }
}

// Overwrites the sheet once every lane has finished reading it.
template <class L, class T>
DEVICE void replace_patch(T* sheet, const T (&patch)[32]) {
  __syncwarp();
#pragma unroll
  for (int slot = 0; slot < L::slots; slot += L::run) {
    Vector<T, L::run> run;
#pragma unroll
    for (int i = 0; i < L::run; ++i) run.at[i] = patch[slot + i];
    vector_at<L::run>(L::slot_in(sheet, slot)) = run;
  }
}

// In a loop, for code that is too long to repeat for every slot.
template <class T, class Transform>
DEVICE void transform_sheet(T* sheet, Transform transform) {
  __syncwarp();
#pragma unroll 1
  for (u32 turn = 0; turn < SHEET_CAPACITY / 128; ++turn) {
    const u32 place = 128 * turn + 4 * lane();
    Vector<T, 4> run = vector_at<4>(sheet + place);
#pragma unroll
    for (T& value : run.at) value = transform(value);
    vector_at<4>(sheet + place) = run;
  }
  __syncwarp();
}

// --- Sheets between the array and shared memory. Neighbouring threads always touch neighbouring
// addresses: 16 bytes each where the rows are aligned, one value each where they are not.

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
  T* own = Count == 1 ? sheet + first.place : held_by_lane(sheet + first.place);
  const T* start = extent.origin + (first.row * pitch + first.column);
#pragma unroll
  for (int turn = 0; turn < Step::turns; ++turn) {
    const Step step(lane(), turn), shift(0, turn);
    const T* source = start + u64(shift.row) * pitch + shift.column;
        T* target = own + int(L::swizzled_bits ? step.place - first.place : shift.place);
    if constexpr (Count == 1) start_copy<1>(target, source, step.is_inside(extent));
    else start_streaming_copy(target, source, step.is_inside(extent));
  }
}

// A warp starts to copy a sheet into shared memory, with zeros for what lies outside the array. Where it is
// not `Frequent`, it gets less code.
template <class L, bool Frequent, class T>
DEVICE void start_fetch(const Extent<const T> extent, u32 pitch, T* sheet) {
  const bool is_wide = allows_wide_access<L>(extent, pitch);
  if (Frequent && !L::contiguous && extent.rows == L::height) {  // as a constant, it spares a test per row
    const Extent<const T> tall{extent.origin, L::height, extent.length};
    is_wide ? start_fetch_by<L, WIDE<T>>(tall, pitch, sheet) : start_fetch_by<L, 1>(tall, pitch, sheet);
  } else {
    is_wide ? start_fetch_by<L, WIDE<T>>(extent, pitch, sheet) : start_fetch_by<L, 1>(extent, pitch, sheet);
  }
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

// A warp starts to copy words of the stream into shared memory, 16 aligned bytes at a time. So they land up
// to MAX_READ_OFFSET words into it, at the place that this returns.
constexpr u32 MAX_READ_OFFSET = 3;

DEVICE const u32* start_reading(const u32* words, u32 count, u32* shared) {
  const u32 offset = u64(words) / 4 % 4, end = offset + count, whole = end / 4 * 4;
  const u32* aligned = words - offset;
#pragma unroll 1
  for (u32 first = 4 * lane(); first < whole; first += 4 * 32) start_copy<4>(shared + first, aligned + first, true);
  // The payload may end within the last 16 bytes.
  if (const u32 last = whole + lane(); last < end) start_copy<1>(shared + last, aligned + last, true);
  return shared + offset;
}
