// The entropy coder: bricks to groups, and groups to bundles.
#pragma once
#include "rice.hpp"
#include "symbols.hpp"
#include "workers.hpp"

namespace gpress::TARGET::cuszi {

// Of the Rice code that suits numbers of this mean.
INLINE int low_bits_for(u64 sum, u64 count) {
  const u64 total = 4 * sum + count, unit = std::max<u64>(8 * count, 1);
  const int nearly = std::max(bit_length(total | 1) - bit_length(unit), 0);
  return nearly + (total >= unit << nearly);
}

// What the packer reads.
struct Predicted {
  const Grids& grids;
  Symbols symbols;
  const u8* data;  // for the exact values
  i64 value_bytes;
  bool second_pass;
};

class GroupPacker {
 public:
  // Returns the end. It may write 8 bytes beyond that.
  u8* pack(const Predicted& from, i64 first_brick, u8* start) {
    if (from.second_pass && from.symbols.is_group_empty(first_brick)) return start;
    from_ = &from, first_brick_ = first_brick;
    group_.find_valid_slots(from.grids, first_brick);
    classify();
    const u32 coded = group_.coded();
    if (!(coded | marked_)) return start;
    BitWriter lows(start);
    put_classes(lows);
    if (marked_) lows = put_exact(lows);
    if (!coded) return lows.end();
    BitWriter unaries(unaries_, (lows.bits_in_last_byte() + group_.measure().second) % 8);
    for (u32 rest = coded; rest; rest &= rest - 1) put_brick(__builtin_ctz(rest), lows, unaries);
    return lows.finish_with(unaries_, unaries);
  }

 private:
  // Runs pay while fewer than 3 codes in 8 are not zero. Low bits in a sparse brick cost its whole group a field,
  // so they must be well worth it.
  void classify() {
    const bool second_pass = from_->second_pass;
    PerBrick outliers{};
    from_->symbols.describe_group(first_brick_, planes_.data(), outliers.data());
    marked_ = bricks_within(outliers.data(), 1, 0xff);
    const u32 surveyed = bricks_within(second_pass ? planes_.data() : group_.slots.data(), 1, 0xff);
    u64 sums[GROUP_BRICKS];
    for (u32 rest = surveyed; rest; rest &= rest - 1) sums[__builtin_ctz(rest)] = survey(__builtin_ctz(rest));
    group_.classes = group_.low_bits = {};
    for (u32 rest = surveyed; rest; rest &= rest - 1) {
      const int brick = __builtin_ctz(rest);
      const u64 sum = sums[brick], count = count_ones(nonzero_[brick]), slots = group_.slots[brick];
      const bool has_runs = second_pass & (8 * count < 3 * slots), is_worth_it = !has_runs | (sum >= 3 * count + 8);
      const u64 if_runs = -u64{has_runs};  // a branch here would be a gamble
      const u64 bits = is_worth_it ? low_bits_for(sum - (count & if_runs), (count & if_runs) | (slots & ~if_runs)) : 0;
      group_.low_bits[brick] = bits;
      group_.classes[brick] = (count & if_runs) | ((DENSE + bits) & ~if_runs);
    }
  }

  // Finds the codes that are not zero, and returns their sum.
  INLINE u64 survey(int brick) {
    u64 sum = 0, nonzero = 0;
    for (int byte = 0; byte < planes_[brick]; ++byte) {
      u8 spare[BRICK_SLOTS];
      const u8* plane = from_->symbols.read_plane(first_brick_ + brick, byte, spare);
      Octets pairs{};
      for (int slot = 0; slot < BRICK_SLOTS; slot += VECTOR_BYTES) {
        const auto bytes = load<Octets>(plane + slot);
        pairs += (bytes & 0xff * EACH_PAIR) + (bytes >> 8 & 0xff * EACH_PAIR);
        nonzero |= true_lanes(load_vector(plane + slot) != 0) << slot;
      }
      sum += sum_of_lanes(pairs) * EACH_PAIR >> 48 << 8 * byte;
    }
    nonzero_[brick] = nonzero;
    return sum;
  }

  struct ClassCode {
    PerBrick numbers{};
    int bits = 0;

    // Chooses the low bits, and returns the length but for the ones.
    INLINE int fit() {
      u16 sum = 0, highs = 0;
      for (int brick = 0; brick < GROUP_BRICKS; ++brick) sum += numbers[brick];
      bits = std::min(low_bits_for(sum, GROUP_BRICKS), 3);
      for (int brick = 0; brick < GROUP_BRICKS; ++brick) highs += numbers[brick] >> bits;
      return highs + bits * int{GROUP_BRICKS};
    }
  };

  // As they are or as changes, whichever is shorter, between the group's flags and the sparse bricks' low bits.
  INLINE void put_classes(BitWriter& writer) const {
    ClassCode plain{group_.classes}, changes;
    u8 before[1 + GROUP_BRICKS] = {group_.classes[0]}, any_low_bits = 0;
    std::copy_n(group_.classes.begin(), GROUP_BRICKS, before + 1);
    for (int brick = 0; brick < GROUP_BRICKS; ++brick) {
      const u8 kind = group_.classes[brick], bits = group_.low_bits[brick];
      changes.numbers[brick] = kind < before[brick] ? 2 * (before[brick] - kind) - 1 : 2 * (kind - before[brick]);
      any_low_bits |= kind < DENSE ? bits : 0;
    }
    const bool has_changes = changes.fit() + 6 < plain.fit();
    const ClassCode& code = has_changes ? changes : plain;
    const int width = bit_length(any_low_bits);

    writer.put(has_changes | code.bits << 1 | width << 3 | (marked_ != 0) << 6, 7);
    writer.put(has_changes ? group_.classes[0] : 0, has_changes ? 6 : 0);
    if (marked_) writer.put(marked_, GROUP_BRICKS);
    if (!put_octets<GROUP_BRICKS / 8>(code.numbers.data(), code.bits, writer, writer)) {
      for (int brick = 0; brick < GROUP_BRICKS; ++brick)
        writer.put(code.numbers[brick] & low_bits(code.bits), code.bits);
      for (int brick = 0; brick < GROUP_BRICKS; ++brick) writer.put_unary(code.numbers[brick] >> code.bits);
    }
    for (u32 rest = width ? group_.sparse() : 0; rest; rest &= rest - 1)
      writer.put(group_.low_bits[__builtin_ctz(rest)], width);
  }

  // Two flags for each brick, the slots unless they are all, and the values unless the first stands for all.
  BitWriter put_exact(BitWriter writer) {
    u64 *end = exact_values_, listed[GROUP_BRICKS], *end_of_listed = listed;
    for (u32 rest = marked_; rest; rest &= rest - 1) {
      const int brick = __builtin_ctz(rest);
      const u64 slots = from_->symbols.outliers(first_brick_ + brick).slots;
      u64* const first = end;
      end = gather_exact(first_brick_ + brick, slots, first);
      const bool is_whole = slots == group_.valid[brick], are_alike = std::equal(first + 1, end, first);
      writer.put(is_whole + 2 * are_alike, 2);
      if (!is_whole) *end_of_listed++ = slots;
      if (are_alike) end = first + 1;
    }
    for (const u64* slots = listed; slots < end_of_listed; ++slots)
      writer.put(*slots & low_bits(32), 32), writer.put(*slots >> 32, 32);
    for (const u64* value = exact_values_; value < end; ++value) {
      writer.put(*value & low_bits(32), 32);
      if (from_->value_bytes == 8) writer.put(*value >> 32, 32);
    }
    return writer;
  }

  u64* gather_exact(i64 brick, u64 slots, u64* to) const {
    const auto [grid, place] = find_brick(from_->grids, brick);
    for (; slots; slots &= slots - 1) {
      i64 index = grid->origin;
      for (int each : {Z, Y, X})
        index +=
            (place[each] * grid->sides[each] + grid->offset_of(__builtin_ctzll(slots), each)) * grid->strides[each];
      *to++ = from_->value_bytes == 4 ? load<u32>(from_->data + 4 * index) : load<u64>(from_->data + 8 * index);
    }
    return to;
  }

  // All the group's low bits come before all its unary parts.
  INLINE void put_brick(int brick, BitWriter& lows, BitWriter& unaries) const {
    const int bits = group_.low_bits[brick];
    const bool is_dense = group_.classes[brick] >= DENSE;
    if (planes_[brick] == 1) {
      const u8* bytes = from_->symbols.plane(first_brick_ + brick);
      if (!is_dense) put_sparse(bytes, nonzero_[brick], bits, lows, unaries);
      else if (group_.valid[brick] != ALL_SLOTS || !put_octets<BRICK_OCTETS>(bytes, bits, lows, unaries))
        put_dense(bytes, group_.valid[brick], bits, lows, unaries);
      return;
    }
    u32 codes[BRICK_SLOTS];
    from_->symbols.get_codes(first_brick_ + brick, codes);
    if (is_dense) put_dense(codes, group_.valid[brick], bits, lows, unaries);
    else put_sparse(codes, nonzero_[brick], bits, lows, unaries);
  }

  template <class Code>
  static INLINE void put_dense(const Code* codes, u64 slots, int bits, BitWriter& lows, BitWriter& unaries) {
    for (; slots; slots &= slots - 1) {
      const u64 code = codes[__builtin_ctzll(slots)];
      lows.put(code & low_bits(bits), bits);
      unaries.put_unary(code >> bits);
    }
  }

  // Each code that is not zero has two numbers: the run of zeros before it, and the code less one.
  template <class Code>
  static INLINE void put_sparse(const Code* codes, u64 slots, int bits, BitWriter& lows, BitWriter& unaries) {
    const int run_bits = run_bits_for(count_ones(slots));
    for (u64 next = 0; slots; slots &= slots - 1) {
      const u64 slot = __builtin_ctzll(slots), run = slot - next, code = codes[slot] - 1;
      next = slot + 1;
      lows.put((run & low_bits(run_bits)) | (code & low_bits(bits)) << run_bits, run_bits + bits);
      const u64 first = run >> run_bits, second = first + 1 + (code >> bits);
      if (__builtin_expect(second < BitWriter::MAX_BITS, true))
        unaries.put(u64{1} << first | u64{1} << second, second + 1);
      else unaries.put_unary(first), unaries.put_unary(code >> bits);
    }
  }

  // Eight codes at a time. Returns false, and writes nothing, if the unary parts of some eight are too long.
  template <i64 Count>
  static INLINE bool put_octets(const u8* bytes, int bits, BitWriter& lows, BitWriter& unaries) {
    u64 fields[BRICK_OCTETS], ones[BRICK_OCTETS], lengths[BRICK_OCTETS];
    for (i64 first = 0; first < Count; first += OCTETS) {
      const auto codes = load<Octets>(bytes + 8 * first);
      Octets ends = (codes >> bits & EACH_BYTE * (0xff >> bits)) + EACH_BYTE;  // the low bits keep their sum under 256
      for (int shift = 8; shift < 64; shift *= 2) ends += ends << shift;
      if (!all_of(bit_cast<Vector<u8>>(ends) <= u8{BitWriter::MAX_BITS})) return false;
      Octets marks{};
      for (int shift = 0; shift < 64; shift += 8) marks |= (Octets{} + 1) << (ends >> shift & 0xff);
      store(fields + first, gather_low_bits(codes, bits));
      store(ones + first, marks >> 1);
      store(lengths + first, ends >> 56);
    }
    for (int each = 0; each < Count; ++each) lows.put_bytes(fields[each], bits);
    for (int each = 0; each < Count; ++each) unaries.put(ones[each], lengths[each]);
    return true;
  }

  const Predicted* from_ = nullptr;
  i64 first_brick_ = 0;
  Group group_{};
  PerBrick planes_{};
  u32 marked_ = 0;  // the bricks that have exact values
  u64 nonzero_[GROUP_BRICKS]{};
  u8 unaries_[GROUP_BRICKS * BRICK_SLOTS / 2];  // they take under 3 bits a slot
  u64 exact_values_[GROUP_BRICKS * BRICK_SLOTS];
};

// Packs a few bundles at a time, so that threads seldom wait for each other to place theirs.
class BundlePacker {
 public:
  static constexpr i64 BUNDLES = 8;

  // Notes where each ends, in words, and returns the bytes of all. They last until the next call.
  i64 pack(const Predicted& from, i64 first, i64 count, u32* ends) {
    u8* end = bytes_;
    for (i64 each = 0; each < count; ++each) {
      end = pack_bundle(from, first + each, end);
      ends[each] = (end - bytes_) / 4;
    }
    return end - bytes_;
  }

  const u8* bytes() const { return bytes_; }

 private:
  static constexpr i64 MAX_HEADER_BYTES = 40;

  // Returns the end. A bundle takes whole words, and none if all its groups are empty.
  u8* pack_bundle(const Predicted& from, i64 bundle, u8* start) {
    u8* const groups = start + MAX_HEADER_BYTES + 8;
    u8* end = groups;
    u64 lengths[BUNDLE_GROUPS], present = 0, any = 0;
    for (i64 group = 0; group < BUNDLE_GROUPS; ++group) {
      const u8* before = std::exchange(end, packer_.pack(from, bundle * BUNDLE_BRICKS + group * GROUP_BRICKS, end));
      any |= lengths[group] = end - before;
      present |= u64{end > before} << group;
    }
    if (!present) return start;

    BitWriter header(start);
    header.put(present, BUNDLE_GROUPS);
    header.put(bit_length(any), WIDTH_BITS);
    for (u64 length : lengths) header.put(length, length ? bit_length(any) : 0);
    end = std::copy(groups, end, header.end());
    store(end, u32{0});
    return start + divide_up<i64>(end - start, 4) * 4;
  }

  GroupPacker packer_;
  u8 bytes_[BUNDLES * BUNDLE_GROUPS * MAX_GROUP_BYTES];  // no group comes near its limit, which leaves room for headers
};

// Fills the index, and returns the bytes of all the bundles. It writes only those that fit the room.
inline i64 pack(const Predicted& from, u8* to, i64 room, std::vector<u32>& index, const Workers& workers) {
  const auto bundles = static_cast<i64>(index.size());
  const i64 slots = count_bricks(from.grids) * BRICK_SLOTS;
  // Made beforehand, since a thread that failed would leave the others waiting.
  const auto packers = uninitialised<BundlePacker>(workers.for_values(slots));
  RunningTotal total;
  workers.share(divide_up(bundles, BundlePacker::BUNDLES), slots, [&](i64 item, u32 thread) {
    const i64 first = item * BundlePacker::BUNDLES, count = std::min(BundlePacker::BUNDLES, bundles - first);
    const i64 bytes = packers[thread].pack(from, first, count, &index[first]);
    const auto before = static_cast<i64>(total.add(item, bytes));
    for (i64 each = first; each < first + count; ++each) index[each] += before / 4;
    if (before + bytes <= room) std::memcpy(to + before, packers[thread].bytes(), bytes);
  });
  return static_cast<i64>(total.total());
}

}  // namespace gpress::TARGET::cuszi
