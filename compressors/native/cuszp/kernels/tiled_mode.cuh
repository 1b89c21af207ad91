// Mode `tiled`: a predictor per sheet, then Rice codes.
//   corner (unless predicted along z) | Rice codes (unless the sheet is blank)
#pragma once
#include "choose_predictor.cuh"
#include "quantise.cuh"
#include "rice.cuh"

template <class T, class L>
struct TiledMode {
  static constexpr bool has_constant_tiles = true;
  static constexpr u32 read_words = 1 + RICE_READ_WORDS;

  // The directory's flags are the predictor's axes, and above them the Rice selector.
  static DEVICE bool adds_sheet_behind(u32 flags) { return L::stacked && flags & ALONG_Z; }

  struct Prediction {
    u32 axes, corner;
  };

  // Takes from the codes what the sheet behind predicts. It is all that needs another warp's data.
  static DEVICE Prediction predict_across(Patch& codes, const u32* sheet_behind, bool follows,
                                          u32 inside) {
    const u32 corner = from_lane(codes[0], 0);
    const u32 axes = choose_predictor<L>(codes, sheet_behind, follows, corner, inside);
    if (adds_sheet_behind(axes)) {
      Patch behind;
      read_patch<L>(sheet_behind, behind);
#pragma unroll
      for (int slot = 0; slot < L::slots; ++slot) codes[slot] -= behind[slot];
    }
    return {axes, corner};
  }

  static DEVICE void predict_within(Patch& codes, const Prediction& prediction) {
    if (prediction.axes & IN_PLANE) difference_in_plane<L>(codes, prediction.axes);
    if (prediction.axes == 0) add_to_all(codes, -prediction.corner);
    if (!adds_sheet_behind(prediction.axes) && lane() == 0) codes[0] = 0;
  }

  class Packer {
   public:
    DEVICE Packer(Patch& residuals, const Prediction& prediction, bool has_exceptions)
        : rice(residuals), prediction(prediction), blank(rice.is_empty() && !has_exceptions) {}

    DEVICE bool is_blank() const { return blank; }
    DEVICE u32 flags() const { return prediction.axes | rice.selector() << 3; }
    DEVICE u32 words() const { return corner_words(prediction.axes) + (blank ? 0 : rice.words()); }

    DEVICE void write(const Patch& residuals, u32* out) const {
      if (corner_words(prediction.axes) && lane() == 0) out[0] = prediction.corner - Quantiser<T>::ZERO;
      if (!blank) rice.write(residuals, out + corner_words(prediction.axes));
    }

   private:
    RiceEncoder<sizeof(T) == 4> rice;  // float32 codes have 23 bits
    Prediction prediction;
    bool blank;
  };

  // Turns a sheet's words into its codes, less those of the sheet behind if adds_sheet_behind.
  static DEVICE void unpack(u32* sheet, u32 words, u32 flags) {
    const u32 corner = corner_words(flags) ? sheet[0] + Quantiser<T>::ZERO : 0;
    if (words <= corner_words(flags)) return fill_sheet(sheet, corner);
    Patch codes;
    read_rice(sheet + corner_words(flags), flags >> 3, codes);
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
