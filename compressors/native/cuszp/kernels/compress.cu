// The encoder. Each warp but the last takes one sheet of every tile through fetch, quantise, predict
// and pack; the last warp places the tiles.
#include "manage_tiles.cuh"

struct EncoderMemory {
  Real sheets[SHEETS][SHEET_CAPACITY];  // values, then codes
  u32 pool[POOL_WORDS];
  TileRing ring;
};

extern "C" __device__ const u32 shared_bytes = sizeof(EncoderMemory);

class SheetEncoder {
 public:
  DEVICE SheetEncoder(const Quantiser<Real>& quantiser, u32 pitch, u32 position)
      : quantiser(quantiser), pitch(pitch), position(position) {}

  DEVICE void run() {
    until_tile_is_measured();
    fetch(shared.ring[0]);
    for (u32 round = 0; shared.ring[round].exists; ++round) encode(round);
    until_tile_is_measured();
  }

 private:
  const Quantiser<Real>& quantiser;
  const u32 pitch, position;
  EncoderMemory& shared = shared_memory<EncoderMemory>();

  DEVICE void encode(u32 round) {
    TileSlot& slot = shared.ring[round];
    const u32 inside = slots_inside<Sheets>(slot.extents[position]);
    finish_copies();

    Patch patch;
    Outliers<Real> outliers;
    if (!all_lanes(quantise<Sheets>(quantiser, shared.sheets[position], patch)))
      outliers = find_outliers<Sheets>(quantiser, shared.sheets[position], inside, patch);
    SheetSummary& summary = slot.summaries[position];
    if (lane() == 0) summary.level = outliers.present ? outliers.fill : quantiser.value(patch[0]);

    const Mode::Prediction prediction = predict_across(patch, has_slot(slot.following, position), inside);
    until_next_is_located();
    Mode::predict_within(patch, prediction);
    clear_outside<Sheets>(patch, inside);

    const Mode::Packer packer(patch, prediction, outliers.present);
    fetch(shared.ring[round + 1]);  // after the shuffles, which would queue up behind its copies
    const u32 words = summarise(packer, outliers, inside, summary);
    until_tile_is_measured();
    u32* out = claim_room(slot);
    if (words == 0 || words > MAX_SHEET_WORDS) return;
    packer.write(patch, out);
    if (outliers.present)
      write_outliers<Sheets>(outliers, slot.extents[position].origin, pitch, out + words);
  }

  DEVICE u32* claim_room(const TileSlot& slot) {
    const u32 tile_words = slot.words_before(SHEETS), offset = slot.words_before(position);
    const PoolRoom room = slot.room;
    if (!room.holds(tile_words)) until_pool_is_empty();
    return shared.pool + room.start_for(tile_words) + offset;
  }

  DEVICE void fetch(const TileSlot& slot) {
    if (slot.exists) start_fetch<Sheets>(slot.extents[position], pitch, shared.sheets[position]);
  }

  DEVICE Mode::Prediction predict_across(Patch& codes, bool follows, u32 inside) {
    const auto codes_of = [&](u32 sheet) { return reinterpret_cast<u32*>(shared.sheets[sheet]); };
    if constexpr (Sheets::stacked) {
      replace_patch<Sheets>(codes_of(position), codes);
      until_codes_are_shared();
    }
    return Mode::predict_across(codes, codes_of(position - follows), follows, inside);
  }

  // Returns the sheet's words; none if the array ends before it.
  static DEVICE u32 summarise(const Mode::Packer& packer, const Outliers<Real>& outliers, u32 inside,
                              SheetSummary& summary) {
    const bool exists = any_lane(inside);
    const u32 words = exists ? packer.words() + outliers.words() : 0;
    const bool flat = outliers.present ? all_lanes(outliers.fills == inside) : packer.is_blank();
    if (lane() == 0) {
      summary.words = words;
      summary.entry = SheetEntry::of(words, outliers.present, exists ? packer.flags() : 0);
      summary.flat = Mode::has_constant_tiles && flat;
    }
    return words;
  }
};

// As many blocks as an H100's shared memory holds.
extern "C" __global__ void __launch_bounds__(SHEET_THREADS + 32, sizeof(Real) == 4 ? 3 : 4)
compress(const Real* array, IndexEntry* stream, Ledger* ledger, const __grid_constant__ Shape shape,
         const __grid_constant__ Window whole, const __grid_constant__ Quantiser<Real> quantiser) {
  EncoderMemory& shared = shared_memory<EncoderMemory>();
  if (const u32 position = warp(); position < SHEETS) SheetEncoder(quantiser, shape.width, position).run();
  else TileManager(array, stream, ledger, shape, whole, shared.pool).run(shared.ring);
}
