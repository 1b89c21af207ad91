// The encoder. Each warp but the last takes one sheet of every tile through fetch, quantise, predict
// and pack; the last warp places the tiles.
#include "manage_tiles.cuh"

struct EncoderMemory {
  Bits sheets[SHEETS][SHEET_CAPACITY];  // values, then codes
  u32 pool[POOL_WORDS];
  TileRing ring;
};

extern "C" __device__ const u32 shared_bytes = sizeof(EncoderMemory);

class SheetEncoder {
 public:
  DEVICE SheetEncoder(const Chosen& quantiser, u32 pitch, u32 position)
      : quantiser(quantiser), pitch(pitch), position(position) {}

  // A raw tile takes a second turn of the loop, since all but sheets of noise have lost their values by
  // the time that it is known to be raw.
  DEVICE void run() {
    until_tile_is_measured();
    u32 round = 0;
    for (Step step = FETCH_AND_ENCODE; any_lane(shared.ring[round].exists);) {
      if (step == FETCH_AND_ENCODE || step == FETCH_AND_COPY) fetch(shared.ring[round]);
      finish_copies();
      step = step >= COPY ? copy_raw(round) : encode(round);
      round += step < COPY;
    }
    until_tile_is_measured();
    make_room(POOL_WORDS, shared.ring[round]);
  }

 private:
  enum Step : u32 { ENCODE, FETCH_AND_ENCODE, COPY, FETCH_AND_COPY };

  const Chosen& quantiser;
  const u32 pitch, position;
  EncoderMemory& shared = shared_memory<EncoderMemory>();

  DEVICE Step encode(u32 round) {
    TileSlot& slot = shared.ring[round];
    const u32 inside = slots_inside<Sheets>(slot.extents[position]);
    Values values;
    read_patch<Sheets>(shared.sheets[position], values);
    if (is_noise(quantiser.ranges, values)) return pass_on(slot);
    Patch patch;
    const QuantisedSheet quantised(quantiser, shared.sheets[position], values, inside, patch);
    SheetSummary& summary = slot.summaries[position];
    if (lane() == 0) summary.level = quantised.level, summary.traits = quantised.traits;

    const Mode::Prediction prediction = predict_across(patch, slot, quantised.traits, inside);
    until_next_is_located();
    Mode::predict_within(patch, prediction);
    clear_outside<Sheets>(patch, inside);

    const Mode::Packer packer(patch, prediction, quantised.outliers.present);
    fetch<true>(shared.ring[round + 1]);  // after the shuffles, which would queue up behind its copies
    const u32 words = summarise(packer, quantised, inside, summary);
    until_tile_is_measured();

    const u32 tile_words = slot.words_before(SHEETS), offset = slot.words_before(position);
    if (tile_words >= slot.raw_words && !slot.is_constant()) return finish_copies(), FETCH_AND_COPY;
    u32* out = shared.pool + make_room(tile_words, slot).start_for(tile_words) + offset;
    if (words == 0) return ENCODE;
    packer.write(patch, quantised.extension.write(out));
    if (quantised.outliers.present)
      quantised.outliers.write(summary.level, known_global(slot.extents[position].origin), pitch, out + words);
    return ENCODE;
  }

  // Follows the manager's make_room.
  DEVICE PoolRoom make_room(u32 words, const TileSlot& slot) const {
    for (const Handout* post = &slot.handout;; post = &shared.ring.handout) {
      const Handout handout = *post;
      if (any_lane(handout.words)) {
        handout.write<SHEET_THREADS>(shared.pool, threadIdx.x);
        until_tile_is_written();
      }
      if (any_lane(handout.room.holds(words))) return handout.room;
      until_tile_is_placed();
    }
  }

  // For a sheet that makes its tile raw.
  DEVICE Step pass_on(TileSlot& slot) const {
    if (lane() == 0) slot.summaries[position] = {TOO_LONG};
    if constexpr (Sheets::stacked) until_codes_are_shared();
    until_next_is_located();
    until_tile_is_measured();
    return COPY;
  }

  // The values wait for their place in registers, so that the next tile is on its way meanwhile.
  DEVICE Step copy_raw(u32 round) const {
    using Turn = Access<Sheets, 32, 1>;
    const TileSlot& slot = shared.ring[round];
    const Extent<const Bits> extent = slot.extents[position];
    const u32 before = warp_sum(lane() < position ? slot.extents[lane()].values() : 0);
    if constexpr (!Chosen::is_lossless)  // a value decodes alike in every kind of tile
      transform_sheet(shared.sheets[position], [&](Bits value) { return rounded(quantiser, value); });
    const u32 thread = opaque(lane());
    Values values;
#pragma unroll
    for (int turn = 0; turn < Turn::turns; ++turn) values[turn] = shared.sheets[position][Turn(thread, turn).place];
    __syncwarp();
    fetch(shared.ring[round + 1]);

    make_room(POOL_WORDS, slot);
    until_tile_is_placed();
    const Turn first(thread, 0);
    const u32 rank = before + first.row * extent.length + first.column;
    u32* target = known_global(shared.ring.raw_start) + rank * VALUE_WORDS;
#pragma unroll
    for (int turn = 0; turn < Turn::turns; ++turn)
      if (const Turn shift(0, turn); Turn(thread, turn).is_inside(extent))
        store_value(target + (shift.row * extent.length + shift.column) * VALUE_WORDS, values[turn]);
    return ENCODE;
  }

  template <bool Frequent = false>
  DEVICE void fetch(const TileSlot& slot) const {
    if (slot.exists) start_fetch<Sheets, Frequent>(slot.extents[position], pitch, shared.sheets[position]);
  }

  DEVICE Mode::Prediction predict_across(Patch& codes, const TileSlot& slot, u32 traits, u32 inside) {
    const auto codes_of = [&](u32 sheet) { return reinterpret_cast<u32*>(shared.sheets[sheet]); };
    const bool follows = has_slot(slot.following, position);
    if constexpr (Sheets::stacked) {
      replace_patch<Sheets>(codes_of(position), codes);
      until_codes_are_shared();
      traits |= slot.summaries[position - follows].traits;
    }
    const bool large = Chosen::keeps_signs_apart ? quantiser.has_large_codes() : any_lane(traits >= LARGE);
    return Mode::predict_across(codes, codes_of(position - follows), follows, inside, large);
  }

  // Returns the sheet's words; none if the array ends before it.
  DEVICE u32 summarise(const Mode::Packer& packer, const QuantisedSheet& quantised, u32 inside,
                       SheetSummary& summary) const {
    const Outliers& outliers = quantised.outliers;
    const bool exists = any_lane(inside);
    const u32 words = exists ? quantised.extension.words() + packer.words() + outliers.words() : 0;
    const bool flat = outliers.present ? all_lanes(outliers.fills == inside)
                                       : packer.is_blank() && quantised.extension.is_even(inside);
    if (lane() == 0) {
      if (flat && quantised.has_unrounded_level()) summary.level = rounded(quantiser, summary.level);
      summary.words = words > MAX_SHEET_WORDS ? TOO_LONG : words;
      summary.entry = SheetEntry::of(words, outliers.present, exists ? packer.flags() : 0);
      summary.flat = Mode::has_constant_tiles && flat;
    }
    return words;
  }
};

DEVICE void encode(const Arrays& arrays, Ledger* ledger, const Shape& shape, const Window& whole,
                   const Chosen& quantiser) {
  EncoderMemory& shared = shared_memory<EncoderMemory>();
  const u32 position = warp();
  if (position == 0) quantiser.load_tables();
  if (position < SHEETS) SheetEncoder(quantiser, shape.width, position).run();
  else TileManager(arrays, ledger, shape, whole, shared.pool, shared.ring).run();
}

// As many blocks as an H100's shared memory holds.
#define ENCODER extern "C" __global__ void __launch_bounds__(SHEET_THREADS + 32, 3)

#if BATCHED
ENCODER compress(Ledger* ledger, const __grid_constant__ ManyArrays arrays, const __grid_constant__ Shape shape,
                 const __grid_constant__ Window whole, const __grid_constant__ Chosen quantiser) {
  encode(arrays, ledger, shape, whole, quantiser);
}
#else
ENCODER compress(const Bits* array, IndexEntry* stream, Ledger* ledger, const __grid_constant__ Shape shape,
                 const __grid_constant__ Window whole, const __grid_constant__ Chosen quantiser) {
  encode({array, stream, &ledger->stream_bytes, shape.tiles}, ledger, shape, whole, quantiser);
}
#endif
