// Modes `fixed`, `plain` and `outlier`: cuSZp's coding of 32 successive values at one width.
//   a header byte per patch | signs and magnitude planes of each patch | outliers' bytes
// A header is the width, or OUTLIER_FLAG | (outlier's bytes - 1) << 5 | the other values' width.
#pragma once
#include "planes.cuh"
#include "predict.cuh"
#include "quantise.cuh"

constexpr u32 OUTLIER_FLAG = 128, HEADER_WORDS = 8;

struct BlockHeader {
  u32 width, outlier_bytes;

  static DEVICE BlockHeader parse(u32 byte) {
    if (byte & OUTLIER_FLAG) return {byte & 31, (byte >> 5 & 3) + 1};
    return {min(byte, 32u), 0};
  }
  DEVICE u8 byte() const { return outlier_bytes ? OUTLIER_FLAG | (outlier_bytes - 1) << 5 | width : width; }
  DEVICE u32 words() const { return width || outlier_bytes ? 1 + width : 0; }
};

// Where this lane's words and outlier lie in the sheet.
struct BlockPlaces {
  u32 first_word, outlier_byte, end_byte;

  DEVICE explicit BlockPlaces(const BlockHeader& header) {
    const u32 own = header.outlier_bytes << 16 | header.words(), through = warp_scan(own);
    const u32 before = through - own, total = from_lane(through, 31);
    const u32 outliers_start = 4 * (HEADER_WORDS + (total & 0xffff));
    first_word = HEADER_WORDS + (before & 0xffff);
    outlier_byte = outliers_start + (before >> 16);
    end_byte = outliers_start + (total >> 16);
  }
};

template <class T, class L, bool Differences, bool Outliers>
struct BlockMode {
  // cuSZp has no cheaper form for constant regions, and these modes are to give its ratios.
  static constexpr bool has_constant_tiles = false;
  static constexpr u32 read_words = HEADER_WORDS + 32 * 33 + 32;
  using Block = Line<32, 1, 1, 1>;

  static DEVICE bool adds_sheet_behind(u32) { return false; }

  struct Prediction {};
  static DEVICE Prediction predict_across(Patch&, const u32*, bool, u32) { return {}; }

  static DEVICE void predict_within(Patch& codes, const Prediction&) {
    if constexpr (Differences) {
      Block::difference(codes, 0);
      codes[0] -= Quantiser<T>::ZERO;
    } else {
      add_to_all(codes, -Quantiser<T>::ZERO);
    }
  }

  class Packer {
   public:
    // Leaves the magnitudes in place of the residuals.
    DEVICE Packer(Patch& patch, const Prediction&, bool)
        : signs(split_signs(patch)), first(patch[0]), header(choose_header(patch)), places(header) {
      if (header.outlier_bytes) patch[0] = 0;
    }

    DEVICE bool is_blank() const { return false; }
    DEVICE u32 flags() const { return 0; }
    DEVICE u32 words() const { return (places.end_byte + 3) / 4; }

    DEVICE void write(const Patch& magnitudes, u32* out) const {
      u8* bytes = reinterpret_cast<u8*>(out);
      bytes[lane()] = header.byte();
      if (header.words()) out[places.first_word] = signs;
      write_planes(magnitudes, header.width, out + places.first_word + 1);
      if constexpr (Outliers) {
#pragma unroll
        for (u32 i = 0; i < 4; ++i)
          if (i < header.outlier_bytes) bytes[places.outlier_byte + i] = first >> 8 * i;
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
      const bool smaller = apart.outlier_bytes + 4 * apart.words() < 4 * plain.words();
      return Outliers && smaller ? apart : plain;
    }
  };

  static DEVICE void unpack(u32* in, u32, u32) {
    Patch codes;
    const u8* bytes = reinterpret_cast<const u8*>(in);
    const BlockHeader header = BlockHeader::parse(bytes[lane()]);
    const BlockPlaces places(header);
    const u32 signs = header.words() ? in[places.first_word] : 0;
    read_planes(in + places.first_word + 1, header.width, 0, codes);
    if constexpr (Outliers) {
#pragma unroll
      for (u32 i = 0; i < 4; ++i)
        if (i < header.outlier_bytes) codes[0] |= u32(bytes[places.outlier_byte + i]) << 8 * i;
    }
    u32 before = Quantiser<T>::ZERO;
#pragma unroll
    for (int slot = 0; slot < 32; ++slot) {
      codes[slot] = has_slot(signs, slot) ? before - codes[slot] : before + codes[slot];
      if constexpr (Differences) before = codes[slot];
    }
    replace_patch<L>(in, codes);
  }
};

template <class T, class L>
using FixedMode = BlockMode<T, L, false, false>;
template <class T, class L>
using PlainMode = BlockMode<T, L, true, false>;
template <class T, class L>
using OutlierMode = BlockMode<T, L, true, true>;
