// A mode turns the codes of a sheet into words, and back. reference/modes.py writes the same words.
#pragma once
#include "codes.cuh"
#include "predict.cuh"

// --- Mode `tiled`: a predictor per sheet, then Rice codes.
//   corner (unless predicted along z) | Rice codes (unless the sheet is blank)

template <class L>
struct TiledMode {
  static constexpr bool has_constant_tiles = true;
  static constexpr u32 read_words = 1 + RICE_READ_WORDS;

  // The directory's flags are the predictor's axes, and above them the Rice selector.
  static DEVICE bool adds_sheet_behind(u32 flags) { return L::stacked && flags & ALONG_Z; }

  struct Prediction {
    u32 axes, corner;
    bool large;
  };

  // Takes from the codes what the sheet behind predicts. It is all that needs another warp's data.
  // Unless `large`, the float32 codes of both sheets have at most 23 bits.
  static DEVICE Prediction predict_across(Patch& codes, const u32* sheet_behind, bool follows, u32 inside,
                                          bool large) {
    const u32 corner = from_lane(codes[0], 0);
    const u32 axes = large ? choose_predictor<L, true>(codes, sheet_behind, follows, corner, inside)
                           : choose_predictor<L, false>(codes, sheet_behind, follows, corner, inside);
    if (adds_sheet_behind(axes)) {
      Patch behind;
      read_patch<L>(sheet_behind, behind);
#pragma unroll
      for (int slot = 0; slot < L::slots; ++slot) codes[slot] -= behind[slot];
    }
    return {axes, corner, large};
  }

  static DEVICE void predict_within(Patch& codes, const Prediction& prediction) {
    if (prediction.axes & IN_PLANE) difference_in_plane<L>(codes, prediction.axes);
    if (prediction.axes == 0) add_to_all(codes, -prediction.corner);
    if (!adds_sheet_behind(prediction.axes) && lane() == 0) codes[0] = 0;
  }

  class Packer {
   public:
    DEVICE Packer(Patch& residuals, const Prediction& prediction, bool has_outliers)
        : rice(residuals, !IS_DOUBLE && !prediction.large), prediction(prediction),
          blank(rice.is_empty() && !has_outliers) {}

    DEVICE bool is_blank() const { return blank; }
    DEVICE u32 flags() const { return prediction.axes | rice.selector() << 3; }
    DEVICE u32 words() const { return corner_words(prediction.axes) + (blank ? 0 : rice.words()); }

    DEVICE void write(const Patch& residuals, u32* out) const {
      if (corner_words(prediction.axes) && lane() == 0) out[0] = prediction.corner - Chosen::ZERO;
      if (!blank) rice.write(residuals, out + corner_words(prediction.axes));
    }

   private:
    RiceEncoder rice;
    Prediction prediction;
    bool blank;
  };

  // Turns a sheet's words into its codes, less those of the sheet behind if adds_sheet_behind.
  static DEVICE void unpack(const u32* in, u32 words, u32 flags, u32* sheet) {
    const u32 corner = corner_words(flags) ? in[0] + Chosen::ZERO : 0;
    if (words <= corner_words(flags)) return fill_sheet(sheet, corner);
    Patch codes;
    read_rice(in + corner_words(flags), flags >> 3, codes);
    if (flags & IN_PLANE) {
      if (lane() == 0) codes[0] += corner;
      accumulate_in_plane<L>(codes, flags);
    } else if (corner) {
      add_to_all(codes, corner);
    }
    replace_patch<L>(sheet, codes);
  }

 private:
  static DEVICE u32 corner_words(u32 flags) { return !adds_sheet_behind(flags); }

  static DEVICE void fill_sheet(u32* sheet, u32 code) {
    __syncwarp();
#pragma unroll
    for (int first = 0; first < SHEET_CAPACITY; first += 4 * 32)
      vector_at<4>(sheet + first + 4 * lane()) = {{code, code, code, code}};
  }
};

// --- Modes `fixed`, `plain` and `outlier`: cuSZp's coding of 32 successive values at one width.
//   a header byte per patch | signs and magnitude planes of each patch | first values' bytes
// A header is the width, or APART_FLAG | (first value's bytes - 1) << 5 | the others' width.

constexpr u32 APART_FLAG = 128, HEADER_WORDS = 8;

struct BlockHeader {
  u32 width, first_bytes;

  static DEVICE BlockHeader parse(u32 byte) {
    if (byte & APART_FLAG) return {byte & 31, (byte >> 5 & 3) + 1};
    return {min(byte, 32u), 0};
  }
  DEVICE u8 byte() const { return first_bytes ? APART_FLAG | (first_bytes - 1) << 5 | width : width; }
  DEVICE u32 words() const { return width || first_bytes ? 1 + width : 0; }
};

// Where this lane's words and first value lie in the sheet.
struct BlockPlaces {
  u32 first_word, first_byte, end_byte;

  DEVICE explicit BlockPlaces(const BlockHeader& header) {
    const u32 own = header.first_bytes << 16 | header.words(), through = warp_scan(own);
    const u32 before = through - own, total = from_lane(through, 31);
    const u32 firsts_start = 4 * (HEADER_WORDS + (total & 0xffff));
    first_word = HEADER_WORDS + (before & 0xffff);
    first_byte = firsts_start + (before >> 16);
    end_byte = firsts_start + (total >> 16);
  }
};

template <class L, bool Differences, bool FirstApart>
struct BlockMode {
  // cuSZp has no cheaper form for constant regions, and these modes are to give its ratios.
  static constexpr bool has_constant_tiles = false;
  static constexpr u32 read_words = HEADER_WORDS + 32 * 33 + 32;
  using Block = Line<32, 1, 1, 1>;

  static DEVICE bool adds_sheet_behind(u32) { return false; }

  struct Prediction {};
  static DEVICE Prediction predict_across(Patch&, const u32*, bool, u32, bool) { return {}; }

  static DEVICE void predict_within(Patch& codes, const Prediction&) {
    if constexpr (Differences) {
      Block::difference(codes, 0);
      codes[0] -= Chosen::ZERO;
    } else {
      add_to_all(codes, -Chosen::ZERO);
    }
  }

  class Packer {
   public:
    // Leaves the magnitudes in place of the residuals.
    DEVICE Packer(Patch& patch, const Prediction&, bool)
        : signs(split_signs(patch)), first(patch[0]), header(choose_header(patch)), places(header) {
      if (header.first_bytes) patch[0] = 0;
    }

    DEVICE bool is_blank() const { return false; }
    DEVICE u32 flags() const { return 0; }
    DEVICE u32 words() const { return (places.end_byte + 3) / 4; }

    DEVICE void write(const Patch& magnitudes, u32* out) const {
      u8* bytes = reinterpret_cast<u8*>(out);
      bytes[lane()] = header.byte();
      if (header.words()) out[places.first_word] = signs;
      write_planes(magnitudes, header.width, out + places.first_word + 1);
      if constexpr (FirstApart) {
#pragma unroll
        for (u32 i = 0; i < 4; ++i)
          if (i < header.first_bytes) bytes[places.first_byte + i] = first >> 8 * i;
        if (places.end_byte + lane() < 4 * words()) bytes[places.end_byte + lane()] = 0;
      }
    }

   private:
    u32 signs, first;
    BlockHeader header;
    BlockPlaces places;

    static DEVICE u32 split_signs(Patch& patch) {
      u32 signs = 0;
#pragma unroll
      for (int slot = 31; slot >= 0; --slot) {
        signs = __funnelshift_l(patch[slot], signs, 1);
        patch[slot] = __sad(patch[slot], 0, 0);
      }
      return signs;
    }

    static DEVICE BlockHeader choose_header(const Patch& magnitudes) {
      u32 others = 0;
#pragma unroll
      for (int slot = 1; slot < 32; ++slot) others |= magnitudes[slot];
      const BlockHeader plain{bit_length(others | magnitudes[0]), 0};
      const BlockHeader apart{bit_length(others), (bit_length(magnitudes[0]) + 7) / 8};
      const bool smaller = apart.first_bytes + 4 * apart.words() < 4 * plain.words();
      return FirstApart && smaller ? apart : plain;
    }
  };

  static DEVICE void unpack(const u32* in, u32, u32, u32* sheet) {
    Patch codes;
    const u8* bytes = reinterpret_cast<const u8*>(in);
    const BlockHeader header = BlockHeader::parse(bytes[lane()]);
    const BlockPlaces places(header);
    const u32 signs = header.words() ? in[places.first_word] : 0;
    read_planes(in + places.first_word + 1, header.width, 0, codes);
    if constexpr (FirstApart) {
#pragma unroll
      for (u32 i = 0; i < 4; ++i)
        if (i < header.first_bytes) codes[0] |= u32(bytes[places.first_byte + i]) << 8 * i;
    }
    u32 before = Chosen::ZERO;
#pragma unroll
    for (int slot = 0; slot < 32; ++slot) {
      codes[slot] = has_slot(signs, slot) ? before - codes[slot] : before + codes[slot];
      if constexpr (Differences) before = codes[slot];
    }
    replace_patch<L>(sheet, codes);
  }
};

template <class L>
using FixedMode = BlockMode<L, false, false>;
template <class L>
using PlainMode = BlockMode<L, true, false>;
template <class L>
using OutlierMode = BlockMode<L, true, true>;

using Mode = MODE<Sheets>;
