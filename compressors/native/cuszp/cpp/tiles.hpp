// One tile, which is coded, raw or constant. reference/tiles.py states the format.
#pragma once
#include <optional>

#include "codes.hpp"
#include "modes.hpp"
#include "sheets.hpp"

namespace gpress::TARGET::cuszp {

// An index entry is the tile's kind, above 16 bits that its sheets share, above its end in words.
constexpr u64 CODED = 0, RAW = 1, CONSTANT = 2;
constexpr int KIND_SHIFT = 62, END_BITS = 46;
// A directory entry is the sheet's words, then a bit for outliers, then the mode's flags.
constexpr u32 OUTLIERS_BIT = 1 << 10, FLAGS_SHIFT = 11;

constexpr int TILE_WORDS = 8 * SHEET_CAPACITY;  // of a raw tile, which no other exceeds
constexpr int MAX_SHEET_VALUES = 960;           // a sheet that is longer than so many values makes its tile raw
// A sheet is written before it is found too long. It can have 1024 words each of low bits and of Rice planes,
// 2048 of literals, and a few hundred of masks and unary parts.
constexpr int OVERRUN_WORDS = 5 * SHEET_CAPACITY;

// A tile as it lies in a payload, at any address.
struct TileWords {
  using Room = std::array<u32, 2 * OUTLIERS_BIT + SLACK_WORDS>;
  const u8* cursor;
  u64 remaining;
  bool has_slack;  // the payload goes on for so long after it

  const u8* take(u64 words) {
    check_stream(words <= remaining, "a tile is shorter than its contents");
    remaining -= words;
    return std::exchange(cursor, cursor + 4 * words);
  }

  void copy_to(void* to, u64 words) { std::memcpy(to, take(words), 4 * words); }

  // In place, if vectors can read it there.
  Reader take_sheet(u32 words, Room& room) {
    const u32* start = room.data();
    if (has_slack && reinterpret_cast<std::uintptr_t>(cursor) % 4 == 0)
      start = reinterpret_cast<const u32*>(take(words));
    else copy_to(room.data(), words);
    return {start, start + words};
  }
};

template <class Kind>
struct Tiles {
  using Bits = typename Kind::Bits;
  static constexpr int SHEETS = 32 / sizeof(Bits), VALUE_WORDS = sizeof(Bits) / 4, TRAIT_BITS = 16 / SHEETS;
  using Directory = std::array<u16, SHEETS>;

  const Geometry& geometry;
  const Kind& quantiser;
  u32 method;

  // Returns what the tile's index entry holds above its end.
  u64 encode(const Box<const Bits>& array, u64 tile, Writer& out) const {
    const Writer start = out;
    Directory directory{};
    out.put(directory);
    Verdict verdict{method == GPRESS_CUSZP_TILED};
    std::array<Sheet<u32>, 2> codes;
    u64 traits = 0, values = 0;
    bool was_large = false;
    const Places places = geometry.locate(tile), next = geometry.locate(tile + 1);
    for (int position = 0; position < places.count && !verdict.is_raw(); ++position) {
      Prefetcher ahead = array.prefetcher(next.at[position]);
      const Place& place = places.at[position];
      Surroundings around{array.inside(place), place.follows ? &codes[1 - position % 2] : nullptr,
                          was_large && place.follows, false};
      Sheet<Bits> sheet;
      array.read(place, sheet);
      if (verdict.is_too_long) out = start;  // only its flatness still matters
      const Encoded encoded = encode_sheet(sheet, around, codes[position % 2], out, ahead);
      verdict.add(encoded, position == 0);
      directory[position] = encoded.entry;
      traits |= encoded.traits << TRAIT_BITS * position;
      values += place.values();
      was_large = encoded.is_large;
    }

    if (verdict.is_flat) {
      (out = start).put(verdict.level);
      return CONSTANT << KIND_SHIFT;
    }
    if (verdict.is_too_long || static_cast<u64>(out.cursor - start.cursor) >= VALUE_WORDS * values) {
      write_raw(array, tile, out = start);
      return RAW << KIND_SHIFT;
    }
    store(start.cursor, directory);
    return traits << END_BITS;
  }

  void decode(u64 tile, u64 entry, TileWords words, const Box<Bits>& box) const {
    const u64 kind = entry >> KIND_SHIFT;
    check_stream(kind <= CONSTANT, "a tile is of no known kind");
    if (kind == CODED) return decode_coded(tile, entry >> END_BITS, words, box);
    Sheet<Bits> values;
    if (kind == CONSTANT) std::fill_n(flat(values), SHEET_CAPACITY, load<Bits>(words.take(VALUE_WORDS)));
    for (const Place& place : geometry.locate(tile)) {
      if (kind == RAW) words.copy_to(flat(values), VALUE_WORDS * place.values());
      if (box.holds(place)) box.write_rows(place, flat(values));
    }
  }

 private:
  struct Encoded {
    u32 entry, traits;
    bool is_large, is_too_long;
    std::optional<Bits> level;  // what all its values decode to, if that is one value
  };

  // What the sheets so far say of their tile.
  struct Verdict {
    bool is_flat, is_too_long = false;
    Bits level = 0;

    bool is_raw() const { return is_too_long && !is_flat; }
    void add(const Encoded& sheet, bool is_first) {
      if (is_first) level = sheet.level.value_or(0);
      is_flat &= sheet.level == level;
      is_too_long |= sheet.is_too_long;
    }
  };

  Encoded encode_sheet(const Sheet<Bits>& values, Surroundings& around, Sheet<u32>& codes, Writer& out,
                       Prefetcher& ahead) const {
    const u32* start = out.cursor;
    const Quantised quantised = quantise(quantiser, values, around.inside, codes, out);
    around.has_large_codes |= quantised.is_large;
    around.has_outliers = union_of(quantised.failed);
    const Packed packed = method == GPRESS_CUSZP_TILED ? pack_tiled(codes, geometry, around, out, ahead)
                                                       : pack_blocks(codes, method, around.inside, out);
    std::optional<Bits> level;
    if (around.has_outliers) {
      const Outliers<Bits> outliers(values, quantised.failed);
      outliers.write(values, out);
      if (!union_of(outliers.fills ^ around.inside)) level = outliers.fill;
    } else if (packed.is_blank && quantised.is_even) {
      round_values(quantiser, &level.emplace(values[0][0]), 1);
    }
    const u32 length = out.cursor - start;
    const bool is_too_long = length > MAX_SHEET_VALUES * VALUE_WORDS;
    return {length % OUTLIERS_BIT | (around.has_outliers ? OUTLIERS_BIT : 0) | packed.flags << FLAGS_SHIFT,
            quantised.traits | (length >= OUTLIERS_BIT ? LONG : 0), quantised.is_large,
            is_too_long || is_noise(quantiser, values, around.inside, geometry.patch_width), level};
  }

  void decode_coded(u64 tile, u32 all_traits, TileWords words, const Box<Bits>& box) const {
    const auto directory = load<Directory>(words.take(sizeof(Directory) / 4));
    check_stream(method != GPRESS_CUSZP_TILED || !(directory[0] >> FLAGS_SHIFT & ALONG_Z),
                 "a tile's first sheet is predicted from another");
    std::array<Sheet<u32>, 2> codes;
    Sheet<Bits> values;
    TileWords::Room room;
    const Places places = geometry.locate(tile), next = geometry.locate(tile + 1);
    for (int position = 0; position < places.count; ++position) {
      const Place& place = places.at[position];
      const u32 entry = directory[position], traits = all_traits >> TRAIT_BITS * position & low_bits(TRAIT_BITS);
      const Reader sheet = words.take_sheet(entry % OUTLIERS_BIT + (traits & LONG ? OUTLIERS_BIT : 0), room);
      Prefetcher ahead = box.prefetcher(next.at[position]);
      ahead.step();
      decode_sheet(sheet, entry, traits, codes[1 - position % 2], codes[position % 2], values, ahead);
      ahead.step();
      if (box.holds(place)) box.write(place, values);
    }
  }

  void decode_sheet(const Reader words, u32 entry, u32 traits, const Sheet<u32>& behind, Sheet<u32>& codes,
                    Sheet<Bits>& values, Prefetcher& ahead) const {
    Reader in = words;
    Extension extension;
    if (traits & EXTENDED) extension.read(in);
    if (method == GPRESS_CUSZP_TILED) unpack_tiled(in, entry >> FLAGS_SHIFT, geometry, behind, codes, ahead);
    else unpack_blocks(in, method, codes);
    ahead.step();
    dequantise(quantiser, codes, traits, extension, values);
    if (entry & OUTLIERS_BIT) restore_outliers(words, values);
  }

  void write_raw(const Box<const Bits>& array, u64 tile, Writer& out) const {
    for (const Place& place : geometry.locate(tile)) {
      Sheet<Bits> values;
      array.read_rows(place, flat(values));
      round_values(quantiser, flat(values), place.values());
      std::memcpy(out.claim(VALUE_WORDS * place.values()), flat(values), sizeof(Bits) * place.values());
    }
  }
};

}  // namespace gpress::TARGET::cuszp
