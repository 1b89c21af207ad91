// What passes between a predictor and the entropy coder: every brick's codes and exact values.
#pragma once
#include <sys/mman.h>

#include <new>

#include "rice.hpp"

namespace gpress::TARGET::cuszi {

// Memory that costs nothing until it is written. Faults on small pages would take a third of the codec's time.
template <class T>
class Scratch {
 public:
  explicit Scratch(i64 count) {
    constexpr u64 CACHE_LINE = 64, HUGE_PAGE = 2 << 20;
    const u64 bytes = count * sizeof(T), alignment = bytes < 2 * HUGE_PAGE ? CACHE_LINE : HUGE_PAGE;
    u64 room = bytes + alignment;
    memory_ = uninitialised<u8>(room);
    void* start = memory_.get();
    size_t space = room;
    values_ = static_cast<T*>(std::align(alignment, bytes, start, space));
#ifdef MADV_HUGEPAGE
    if (alignment == HUGE_PAGE) madvise(values_, bytes, MADV_HUGEPAGE);
#endif
  }

  T* get() const { return values_; }
  T& operator[](i64 index) const { return values_[index]; }

 private:
  std::unique_ptr<u8[]> memory_;
  T* values_;
};

// The values of a brick that are stored exactly. The encoder sets only `slots`.
struct Outliers {
  u64 slots;
  u64 stored;     // the slots that have their own value; the others repeat the one before
  u64 first_bit;  // of those values

  // It reads up to 4 bytes beyond the value.
  template <class Real>
  Real value(const u8* exact_values, int slot) const {
    BitReader reader{exact_values, first_bit + 8 * sizeof(Real) * (count_ones(stored << (63 - slot)) - 1)};
    u32 words[sizeof(Real) / 4];
    for (u32& word : words) word = reader.take(32);
    return load<Real>(words);
  }
};

// It points into a `SymbolStore`, and is passed by value, since any store of a byte could change a shared one.
// Codes lie in four planes, one for each of their bytes. A brick has only the planes that it needs, which is
// one as a rule and none if all its codes are zero. The rest of the memory is never touched.
// Rows are often half empty in a narrow array. A brick of such rows and wide codes is folded: two planes share one.
class Symbols {
 public:
  static constexpr int PLANES = 4, FOLDED_PLANES = 2;

  int planes(i64 brick) const { return kinds_[brick] & PLANE_COUNT; }
  void set_planes(i64 brick, int planes) const { kinds_[brick] = (kinds_[brick] & HAS_OUTLIERS) | planes; }
  void start_brick(i64 brick, int planes) const { kinds_[brick] = planes; }  // before its outliers
  u8* plane(i64 brick, int byte = 0) const { return &bytes_[byte * plane_bytes_ + offset_of(brick)]; }

  // The plane of a folded brick is put together in `spare`.
  INLINE const u8* read_plane(i64 brick, int byte, u8* spare) const {
    if (__builtin_expect(!(kinds_[brick] & IS_FOLDED), true)) return plane(brick, byte);
    const u8* halves = folded_plane(brick, byte);
    for (int slot = 0; slot < BRICK_SLOTS; ++slot) spare[slot] = slot & HALF_ROW ? 0 : halves[slot];
    return spare;
  }

  const u8* exact_values() const { return exact_values_; }
  bool has_outliers(i64 brick) const { return kinds_[brick] & HAS_OUTLIERS; }
  const Outliers& outliers(i64 brick) const { return outliers_[brick]; }
  void set_outliers(i64 brick, const Outliers& outliers) const {
    kinds_[brick] |= HAS_OUTLIERS;
    outliers_[brick] = outliers;
  }

  bool is_group_empty(i64 first_brick) const {
    u8 any = 0;
    for (i64 each = 0; each < GROUP_BRICKS; ++each) any |= kinds_[first_brick + each];
    return !any;
  }

  void describe_group(i64 first_brick, u8* __restrict planes, u8* __restrict has_outliers) const {
    const u8* __restrict kinds = &kinds_[first_brick];
    for (i64 each = 0; each < GROUP_BRICKS; ++each)
      planes[each] = kinds[each] & PLANE_COUNT, has_outliers[each] = kinds[each] & HAS_OUTLIERS;
  }

  void get_codes(i64 brick, u32 (&codes)[BRICK_SLOTS]) const {
    std::fill_n(codes, BRICK_SLOTS, 0);
    for (int byte = 0; byte < planes(brick); ++byte) {
      u8 spare[BRICK_SLOTS];
      const u8* __restrict bytes = read_plane(brick, byte, spare);
      for (int slot = 0; slot < BRICK_SLOTS; ++slot) codes[slot] |= u32{bytes[slot]} << 8 * byte;
    }
  }

  void set_codes(i64 brick, const u32 (&codes)[BRICK_SLOTS]) const {
    u32 any = 0, in_second_halves = 0;
    for (int slot = 0; slot < BRICK_SLOTS; ++slot)
      any |= codes[slot], in_second_halves |= slot & HALF_ROW ? codes[slot] : 0;
    set_planes(brick, planes_for(any));
    if (planes_for(any) > FOLDED_PLANES && !in_second_halves) return fold(brick, codes);
    for (int byte = 0; byte < planes_for(any); ++byte) {
      u8* __restrict bytes = plane(brick, byte);
      for (int slot = 0; slot < BRICK_SLOTS; ++slot) bytes[slot] = codes[slot] >> 8 * byte;
    }
  }

  // Not for a brick that `set_codes` has written.
  void set_code(i64 brick, i64 slot, u32 code) const {
    for (int byte = 0; code; ++byte, code >>= 8) {
      if (byte == planes(brick)) {
        std::fill_n(plane(brick, byte), BRICK_SLOTS, 0);
        set_planes(brick, byte + 1);
      }
      plane(brick, byte)[slot] = code;
    }
  }

  static int planes_for(u32 code) { return divide_up(bit_length(code), 8); }

 private:
  static constexpr u8 PLANE_COUNT = 7, HAS_OUTLIERS = 8, IS_FOLDED = 16;
  static constexpr int HALF_ROW = ROW_SLOTS / 2;

  u8* folded_plane(i64 brick, int byte) const { return plane(brick, byte / 2) + (byte % 2 ? HALF_ROW : 0); }

  void fold(i64 brick, const u32 (&codes)[BRICK_SLOTS]) const {
    kinds_[brick] |= IS_FOLDED;
    for (int byte = 0; byte < PLANES; ++byte) {
      u8* __restrict halves = folded_plane(brick, byte);
      for (int slot = 0; slot < BRICK_SLOTS; ++slot)
        if (!(slot & HALF_ROW)) halves[slot] = codes[slot] >> 8 * byte;
    }
  }

  // A gap follows each bundle. Bricks that are neighbours along x often lie a power of two apart, and would
  // all compete for one set of the cache.
  static i64 offset_of(i64 brick) {
    return BRICK_SLOTS * (brick + static_cast<i64>(static_cast<u64>(brick) / BUNDLE_BRICKS));
  }

  friend class SymbolStore;
  Symbols(u8* kinds, u8* bytes, i64 plane_bytes, Outliers* outliers, const u8* exact_values)
      : kinds_(kinds), bytes_(bytes), plane_bytes_(plane_bytes), outliers_(outliers), exact_values_(exact_values) {}

  u8 *kinds_, *bytes_;
  i64 plane_bytes_;
  Outliers* outliers_;
  const u8* exact_values_;
};

// All codes start as zeros.
class SymbolStore {
 public:
  explicit SymbolStore(const Grids& grids)
      : bricks_(count_bundles(grids) * BUNDLE_BRICKS),
        kinds_(bricks_),
        bytes_(Symbols::PLANES * Symbols::offset_of(bricks_)),
        outliers_(bricks_) {}

  // A decoder says where the bits of its exact values are counted from.
  Symbols symbols(const u8* exact_values = nullptr) {
    return {kinds_.data(), bytes_.get(), Symbols::offset_of(bricks_), outliers_.get(), exact_values};
  }

 private:
  i64 bricks_;
  std::vector<u8> kinds_;
  Scratch<u8> bytes_;
  Scratch<Outliers> outliers_;
};

}  // namespace gpress::TARGET::cuszi
