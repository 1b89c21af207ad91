// From values to the 32-bit codes that a mode packs, and back. What those codes cannot hold goes into an
// extension at the start of the sheet. reference/codes.py states the format.
#pragma once
#include "outliers.hpp"

namespace gpress::TARGET::cuszp {

// A sheet's traits, in the index. The second has one meaning for each kind of quantiser.
constexpr u32 EXTENDED = 1, BEYOND_PLAIN = 2, NEGATIVE = 2, LONG = 4;

// Which 32 bits of a sheet's codes are predicted. `planes` of the bits below are stored as they are.
// The rest, and those above, follow from the least code.
struct Frame {
  int shift = 0, planes = 0;
  bool has_least = false;
  i64 least = std::numeric_limits<i32>::min();
};

inline int trailing_zeros(u64 word) { return word ? __builtin_ctzll(word) : 0; }

// Data that was rounded to fewer bits has zeros at the end.
inline Frame choose_frame(const Sheet<u32>& codes, bool is_lossless) {
  Lanes ones{};
  if (is_lossless)
    for (const Lanes& row : codes) ones = ones | row;
  return {trailing_zeros(union_of(ones))};
}

inline Frame choose_frame(const Sheet<u64>& codes, bool /*is_lossless*/) {
  const u64 first = codes[0][0];
  i64 least = static_cast<i64>(first), most = least;
  u64 differing = 0;
  for (int i = 0; i < SHEET_CAPACITY; ++i) {
    least = std::min(least, static_cast<i64>(flat(codes)[i]));
    most = std::max(most, static_cast<i64>(flat(codes)[i]));
    differing |= flat(codes)[i] ^ first;
  }
  if (least >= std::numeric_limits<i32>::min() && most <= std::numeric_limits<i32>::max()) return {};
  int shift = 0;  // whole bytes, so that sheets one behind the other mostly agree
  for (int each = 0; each < 32; each += 8) shift += (static_cast<u64>(most >> each) - (least >> each)) >> 32 ? 8 : 0;
  const int shared = std::min(trailing_zeros(differing), 32);
  return {std::max(shift, shared), std::max(shift - shared, 0), true, least};
}

// The fields of an extension, each of which may be absent.
struct Extension {
  static constexpr u32 SIGNS = 1, ZEROS = 2, LEAST = 4;
  static constexpr int SHIFT_AT = 8, PLANES_AT = 16;
  Lanes signs = in_every_lane(0), zeros = signs;
  Frame frame;
  Sheet<u32> lows;  // as values, if the frame has planes

  u32 header() const {
    const u32 fields = (union_of(signs) ? SIGNS : 0) | (union_of(zeros) ? ZEROS : 0) | (frame.has_least ? LEAST : 0);
    return fields | frame.shift << SHIFT_AT | frame.planes << PLANES_AT;
  }

  // Returns whether there was anything to write.
  bool write(const Lanes& kept, Writer& out) const {
    const u32 fields = header();
    if (fields) out.put(fields);
    if (fields & SIGNS) write_set(signs, kept, out);
    if (fields & ZEROS) write_set(zeros, kept, out);
    if (fields & LEAST) out.put(frame.least);
    if (frame.planes) write_lows(kept & ~zeros, out);
    return fields;
  }

  void read(Reader& in) {
    const u32 fields = in.get();
    if (fields & SIGNS) signs = read_set(in);
    if (fields & ZEROS) zeros = read_set(in);
    if (fields & LEAST) frame.least = in.get<i64>();
    frame.shift = std::min(static_cast<int>(fields >> SHIFT_AT & 255), 32);
    frame.planes = std::min(static_cast<int>(fields >> PLANES_AT & 255), frame.shift);
    if (frame.planes) read_lows(in);
  }

 private:
  // The patches that have some of their slots in the set, those that have all, and the former's slots.
  static void write_set(const Lanes& slots, const Lanes& among, Writer& out) {
    const u32 some = ballot(slots), partial = some & ballot(slots ^ among);
    out.put(partial);
    out.put(some ^ partial);
    out.put_lanes(partial, slots);
  }

  static Lanes read_set(Reader& in) {
    const u32 partial = in.get(), whole = in.get();
    return in.get_lanes(partial) | from_ballot(whole);
  }

  // The patches that have any low bits, and then plane by plane, a word of each.
  void write_lows(const Lanes& sound, Writer& out) const {
    Sheet<u32> planes;
    to_planes(lows, frame.planes, planes);
    Lanes ones{};
    for (int plane = 0; plane < frame.planes; ++plane) ones = ones | planes[plane];
    const u32 patches = ballot(ones & sound);
    out.put(patches);
    for (int plane = 0; plane < frame.planes; ++plane) out.put_lanes(patches, planes[plane] & sound);
  }

  void read_lows(Reader& in) {
    const u32 patches = in.get();
    for (int plane = 0; plane < frame.planes; ++plane) lows[plane] = in.get_lanes(patches);
    from_planes(lows, frame.planes);
  }
};

// What one pass tells of a sheet. For most sheets it shows that no slot needs a closer look.
struct Survey {
  u32 lowest = ~0U, highest = 0;  // high words
  bool has_negatives;

  template <class Bits>
  explicit Survey(const Sheet<Bits>& values) {
    Bits ones = 0;
    for (int i = 0; i < SHEET_CAPACITY; ++i) {
      lowest = std::min(lowest, high_word(flat(values)[i]));
      highest = std::max(highest, high_word(flat(values)[i]));
      ones |= flat(values)[i];
    }
    has_negatives = ones & SIGN<Bits>;
  }
};

struct Quantised {
  Lanes failed = in_every_lane(0);
  u32 traits = 0;
  bool is_large = false;  // the codes may have any size
  bool is_even = true;    // equal codes mean equal values
};

// Whether all the values lie below plain_end. If not, the codes are of no use.
template <class Real>
bool quantise_plainly(const Absolute<Real>& quantiser, const Sheet<BitsOf<Real>>& values,
                      Sheet<u32>& __restrict codes) {
  const Quantiser<Real> plain = quantiser.plain;
  u32 highest = 0;
  for (int i = 0; i < SHEET_CAPACITY; ++i) {
    highest = std::max(highest, high_word(flat(values)[i]));
    flat(codes)[i] = plain.code(bit_cast<Real>(flat(values)[i])) - plain.ZERO;
  }
  return highest < quantiser.ranges.plain_end;
}

// For sound values. Fills in the extension's frame and lows.
template <class Kind, class Bits>
void quantise_in_full(const Kind& quantiser, const Sheet<Bits>& values, Extension& extension,
                      Sheet<u32>& __restrict codes) {
  Sheet<Bits> whole;
  for (int i = 0; i < SHEET_CAPACITY; ++i) flat(whole)[i] = flat(values)[i] & ~SIGN<Bits>;
  quantiser.to_codes(flat(whole), SHEET_CAPACITY);
  if constexpr (!Kind::keeps_signs_apart)
    for (int i = 0; i < SHEET_CAPACITY; ++i)
      flat(whole)[i] = flat(values)[i] & SIGN<Bits> ? -flat(whole)[i] : flat(whole)[i];

  const Frame frame = extension.frame = choose_frame(whole, Kind::is_lossless);
  for (int i = 0; i < SHEET_CAPACITY; ++i) flat(codes)[i] = flat(whole)[i] >> frame.shift;
  if (frame.planes)
    for (int i = 0; i < SHEET_CAPACITY; ++i) flat(extension.lows)[i] = flat(whole)[i] >> (frame.shift - frame.planes);
}

// Writes the extension, if the sheet needs one.
template <class Kind, class Bits>
Quantised quantise(const Kind& quantiser, const Sheet<Bits>& values, const Lanes& inside, Sheet<u32>& codes,
                   Writer& out) {
  Quantised result;
  if constexpr (!Kind::keeps_signs_apart)
    if (quantise_plainly(quantiser, values, codes)) return result;

  const Ranges& ranges = quantiser.ranges;
  const Survey survey(values);
  if (survey.highest >= ranges.far || survey.lowest < ranges.start)
    result.failed = find_outliers(values, inside, ranges);
  const Lanes kept = inside ^ result.failed;
  Extension extension;
  if constexpr (Kind::keeps_signs_apart) {
    if (survey.lowest == 0) extension.zeros = kept & slots_where(values, [](Bits value) { return value << 1 == 0; });
    if (survey.has_negatives)
      extension.signs = kept & slots_where(values, [](Bits value) { return value >= SIGN<Bits>; });
    if (union_of(kept) && !union_of(extension.signs ^ kept)) {
      extension.signs = {};
      result.traits = NEGATIVE;
    }
    result.is_large = ranges.large == 0;
  }

  const Lanes sound = kept ^ extension.zeros;
  if (union_of(sound)) {
    Sheet<Bits> bridged;
    const bool has_gaps = union_of(sound ^ inside);
    if (has_gaps) bridge(values, sound, bridged);
    if constexpr (Kind::keeps_signs_apart) {
      quantise_in_full(quantiser, has_gaps ? bridged : values, extension, codes);
    } else if (!has_gaps || !quantise_plainly(quantiser, bridged, codes)) {
      quantise_in_full(quantiser, has_gaps ? bridged : values, extension, codes);
      result.traits = BEYOND_PLAIN;
      result.is_large = (has_gaps ? Survey(bridged) : survey).highest >= ranges.large;
    }
  } else {
    codes = {};
  }
  if (extension.write(kept, out)) result.traits |= EXTENDED;
  result.is_even =
      !union_of(extension.signs) && !extension.frame.planes && !(union_of(extension.zeros) && union_of(sound));
  return result;
}

inline void widen(const Sheet<u32>& codes, const Extension& extension, Sheet<u32>& __restrict whole) {
  const int shift = extension.frame.shift % 32;
  for (int slot = 0; slot < SLOTS; ++slot) whole[slot] = codes[slot] << shift;
}

inline void widen(const Sheet<u32>& codes, const Extension& extension, Sheet<u64>& __restrict whole) {
  const Frame frame = extension.frame;
  const int shared = frame.shift - frame.planes;
  const u64 least_top = frame.least >> frame.shift, ending = frame.least & low_bits(shared);
  for (int i = 0; i < SHEET_CAPACITY; ++i)
    flat(whole)[i] = (least_top + (flat(codes)[i] - static_cast<u32>(least_top))) << frame.shift | ending;
  if (frame.planes)
    for (int i = 0; i < SHEET_CAPACITY; ++i) flat(whole)[i] |= u64{flat(extension.lows)[i]} << shared;
}

template <class Kind, class Bits>
void dequantise(const Kind& quantiser, const Sheet<u32>& codes, u32 traits, const Extension& extension,
                Sheet<Bits>& __restrict values) {
  if constexpr (Kind::keeps_signs_apart) {
    widen(codes, extension, values);
    quantiser.to_magnitudes(flat(values), SHEET_CAPACITY);
    const Lanes signs = traits & NEGATIVE ? ~Lanes{} : extension.signs;
    if (union_of(extension.zeros)) change_slots(values, extension.zeros, [](Bits) { return Bits{0}; });
    if (union_of(signs)) change_slots(values, signs, [](Bits magnitude) { return magnitude | SIGN<Bits>; });
  } else if (traits & BEYOND_PLAIN) {
    Sheet<Bits> whole;
    widen(codes, extension, whole);
    for (int i = 0; i < SHEET_CAPACITY; ++i)
      flat(values)[i] = flat(whole)[i] & SIGN<Bits> ? -flat(whole)[i] : flat(whole)[i];
    quantiser.to_magnitudes(flat(values), SHEET_CAPACITY);
    for (int i = 0; i < SHEET_CAPACITY; ++i) flat(values)[i] |= flat(whole)[i] & SIGN<Bits>;
  } else {
    const auto plain = quantiser.plain;
    for (int i = 0; i < SHEET_CAPACITY; ++i) flat(values)[i] = bit_cast<Bits>(plain.value(flat(codes)[i] + plain.ZERO));
  }
}

// Whether three neighbouring values lie many binades apart in half of the patches, as random bits do.
// With an absolute bound, the largest of them must be finite and far.
template <class Kind, class Bits>
bool is_noise(const Kind& quantiser, const Sheet<Bits>& values, const Lanes& inside, int patch_width) {
  using F = Format<typename Kind::Real>;
  constexpr u32 APART = 8U << (F::MANTISSA_BITS - F::LOW_BITS);
  const int third = std::max(patch_width, 2);
  int patches = 0;
  for (int lane = 0; lane < LANES; ++lane) {
    const auto size = [&](int slot) { return high_word(values[slot][lane]) & -(inside[lane] >> slot & 1); };
    const auto apart = [](u32 a, u32 b) { return std::max(a, b) - std::min(a, b); };
    const u32 a = size(0), b = size(1), c = size(third), largest = std::max({a, b, c});
    const bool is_far = Kind::is_lossless || (largest >= quantiser.ranges.far && largest < quantiser.ranges.end);
    patches += is_far && std::min({apart(a, b), apart(a, c), apart(b, c)}) >= APART;
  }
  return Kind::can_be_exact && patches >= LANES / 2;
}

}  // namespace gpress::TARGET::cuszp
