// What a sheet's 32-bit codes cannot hold goes before them, in an extension:
//   header | negative slots | zero slots | least code | patches with low bits, low planes
#pragma once
#include "quantisers.cuh"
#include "rice.cuh"

// Says which fields follow. The predicted codes are the whole ones shifted right; of the bits that this
// drops, the highest are stored as planes, and the others are those of the least code.
struct ExtensionHeader {
  enum : u32 { SIGNS = 1, ZEROS = 2, LEAST = 4 };
  u32 bits = 0;

  DEVICE bool has_signs() const { return Chosen::keeps_signs_apart && bits & SIGNS; }
  DEVICE bool has_zeros() const { return Chosen::keeps_signs_apart && bits & ZEROS; }
  DEVICE bool has_least() const { return IS_DOUBLE && bits & LEAST; }
  DEVICE u32 shift() const { return min(bits >> 8 & 255, 32u); }
  DEVICE u32 planes() const { return IS_DOUBLE ? min(bits >> 16 & 255, shift()) : 0; }
  DEVICE void set_frame(u32 shift, u32 planes) { bits |= shift << 8 | planes << 16; }
};

// A set of slots: the lanes that have some in it, the lanes that have all, and a word for each of the former.
struct SlotSet {
  u32 slots = 0;  // all ones if no slot that matters is left out

  static DEVICE SlotSet of(u32 slots, u32 among) { return {slots && slots == among ? ~0u : slots}; }
  DEVICE bool is_partial() const { return slots + 1 > 1; }
  DEVICE u32 words() const { return 2 + __popc(lanes_where(is_partial())); }

  DEVICE void write(u32*& out) const {
    const u32 partial = lanes_where(is_partial()), whole = lanes_where(slots == ~0u);
    if (lane() == 0) out[0] = partial, out[1] = whole;
    if (is_partial()) out[2 + rank_among(partial)] = slots;
    out += 2 + __popc(partial);
  }

  static DEVICE u32 read(const u32*& in) {
    const u32 partial = in[0], whole = in[1], own = in[2 + rank_among(partial)];
    in += 2 + __popc(partial);
    return has_slot(whole, lane()) ? ~0u : has_slot(partial, lane()) ? own : 0;
  }
};

struct Extension {
  ExtensionHeader header;
  SlotSet signs, zeros;
  Bits least;  // float64 only, like the rest
  u32 lanes_with_lows;
  Patch lows;

  DEVICE void mark(u32 negative_slots, u32 zero_slots, u32 kept) {
    signs = SlotSet::of(negative_slots, kept), zeros = SlotSet::of(zero_slots, kept);
    header.bits = any_lane(negative_slots) * header.SIGNS | any_lane(zero_slots) * header.ZEROS;
  }

  // Data that was rounded to fewer bits has zeros at the end of every magnitude.
  DEVICE void drop_trailing_zeros(Patch& codes) {
    if (any_lane(codes[0] & 1)) return;
    u32 ones = 0;
#pragma unroll
    for (int slot = 0; slot < Sheets::slots; ++slot) ones |= codes[slot];
    const u32 shift = trailing_zeros_in_warp(ones);
    header.set_frame(shift, 0);
#pragma unroll
    for (int slot = 0; slot < Sheets::slots; ++slot) codes[slot] >>= shift;
  }

  // Cuts 64-bit codes to the 32 bits that are predicted.
  DEVICE void frame(const u64 (&whole)[32], u32 sound, Patch& codes) {
    long long smallest = ~0ull >> 1, largest = ~smallest;
#pragma unroll
    for (int slot = 0; slot < Sheets::slots; ++slot)
      if (const long long code = whole[slot]; has_slot(sound, slot))
        smallest = min(smallest, code), largest = max(largest, code);
    if (any_lane(smallest < -(1ll << 31) || largest >= 1ll << 31)) {
      smallest = warp_reduce(smallest, [](long long a, long long b) { return min(a, b); });
      largest = warp_reduce(largest, [](long long a, long long b) { return max(a, b); });
      choose_frame(whole, sound, smallest, largest);
    }
#pragma unroll
    for (int slot = 0; slot < Sheets::slots; ++slot)
      codes[slot] = __funnelshift_rc(whole[slot], whole[slot] >> 32, header.shift());
  }

  // Whether equal codes mean equal values.
  DEVICE bool is_even(u32 inside) const {
    return !header.has_signs() && !header.planes() &&
           (!header.has_zeros() || all_lanes(zeros.slots == ~0u || !inside));
  }

  DEVICE u32 words() const {
    if (!header.bits) return 0;
    u32 words = 1 + 2 * header.has_least();
    if (header.has_signs()) words += signs.words();
    if (header.has_zeros()) words += zeros.words();
    return words + (header.planes() ? 1 + header.planes() * __popc(lanes_with_lows) : 0);
  }

  // Returns its end.
  DEVICE u32* write(u32* out) const {
    if (!header.bits) return out;
    if (lane() == 0) *out = header.bits;
    ++out;
    if (header.has_signs()) signs.write(out);
    if (header.has_zeros()) zeros.write(out);
    if (header.has_least() && lane() == 0) store_value(out, least);
    out += 2 * header.has_least();
    if (!header.planes()) return out;
    if (lane() == 0) *out = lanes_with_lows;
    write_planes(lows, has_slot(lanes_with_lows, lane()) ? header.planes() : 0,
                 out + 1 + rank_among(lanes_with_lows), __popc(lanes_with_lows));
    return out + 1 + header.planes() * __popc(lanes_with_lows);
  }

 private:
  // None if every lane has zero.
  static DEVICE u32 trailing_zeros_in_warp(u32 word) { return max(int(~warp_max(-__ffs(word) * (word != 0))), 0); }

  DEVICE void choose_frame(const u64 (&whole)[32], u32 sound, long long smallest, long long largest) {
    u32 differing = 0, shift = 0;
#pragma unroll
    for (int slot = 0; slot < Sheets::slots; ++slot)
      differing |= lows[slot] = has_slot(sound, slot) ? u32(whole[slot] ^ smallest) : 0;
    const u32 shared = any_lane(differing) ? trailing_zeros_in_warp(differing) : smallest == largest ? 0 : 32;
    // Whole bytes, so that sheets one behind the other mostly agree.
    while (shift < 32 && u64(largest >> shift) - u64(smallest >> shift) > ~0u) shift += 8;
    shift = max(shift, shared);
    header.bits |= header.LEAST;
    header.set_frame(shift, shift - shared);
    least = smallest;
    u32 any_low = 0;
#pragma unroll
    for (int slot = 0; slot < 32; ++slot)
      any_low |= lows[slot] = slot < Sheets::slots && has_slot(sound, slot) ? u32(whole[slot]) >> shared % 32 : 0;
    lanes_with_lows = lanes_where(any_low & low_bits(header.planes()));
  }
};

// --- Reading.

// Whatever the stream holds, an extension is no longer than this.
constexpr u32 MAX_EXTENSION_WORDS = 1 + 2 * 34 + (IS_DOUBLE ? 3 + SHEET_CAPACITY : 0);

// Turns predicted codes into whole ones.
struct Frame {
  u64 base;  // the least code, shifted right
  u32 shift, shared, shared_bits;

  DEVICE Bits whole(u32 code, u32 low) const {
    if constexpr (!IS_DOUBLE) return code << shift % 32;
    else return (base + (code - u32(base))) << shift | low << shared % 32 | shared_bits;
  }
};

struct StoredExtension {
  ExtensionHeader header;
  u32 signs = 0, zeros = 0, lanes_with_lows = 0, words = 0;
  long long least = -(1ll << 31);

  DEVICE StoredExtension(const u32* sheet, u32 sheet_words, u32 traits) {
    if (Chosen::keeps_signs_apart && traits & NEGATIVE) signs = ~0u;
    if (!(IS_DOUBLE || Chosen::keeps_signs_apart) || !(traits & EXTENDED)) return;
    const u32* in = sheet;
    header.bits = *in++;
    if (header.has_signs()) signs = SlotSet::read(in);
    if (header.has_zeros()) zeros = SlotSet::read(in);
    if (header.has_least()) least = load_value(in), in += 2;
    if (header.planes()) lanes_with_lows = *in++;
    words = in - sheet + low_words();
    if (words > sheet_words) words = lanes_with_lows = 0;
  }

  DEVICE Frame frame() const {
    const u32 shared = header.shift() - header.planes();
    return {u64(least >> header.shift()), header.shift(), shared, u32(least) & low_bits(shared)};
  }

  DEVICE void read_lows(const u32* sheet, Patch& lows) const {
    read_planes(sheet + words - low_words() + rank_among(lanes_with_lows),
                has_slot(lanes_with_lows, lane()) ? header.planes() : 0, 0, lows, __popc(lanes_with_lows));
  }

 private:
  DEVICE u32 low_words() const { return header.planes() * __popc(lanes_with_lows); }
};
