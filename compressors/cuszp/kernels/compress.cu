// The encoder. Each warp but the last takes one sheet of every tile through fetch, quantise, predict
// and pack; the last warp places the tiles.
#include "exceptions.cuh"
#include "manage_tiles.cuh"

struct EncoderMemory {
  Real sheets[SHEETS][SHEET_CAPACITY];        // values, then codes
  u32 packed[SHEETS][MAX_SHEET_WORDS + 4];  // waits here for a round, until its place is known
  TileRing ring;
};

extern "C" __device__ const u32 shared_bytes = sizeof(EncoderMemory);

class SheetEncoder {
 public:
  DEVICE SheetEncoder(const Quantiser<Real>& quantiser, u32 pitch, u32 position)
      : quantiser(quantiser), pitch(pitch), position(position) {}

  DEVICE void run() {
    TileIsMeasured::wait();
    fetch(shared.ring[0]);
    u32 round = 0;
    for (; shared.ring[round].exists; ++round) {
      encode(round);
      if (round > 0) write_if_raw(shared.ring[round - 1]);
    }
    TileIsMeasured::wait();
    if (round == 0) return;
    write_packed(shared.ring[round - 1]);
    write_if_raw(shared.ring[round - 1]);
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
    Exceptions<Real> exceptions;
    if (!all_lanes(quantise<Sheets>(quantiser, shared.sheets[position], patch)))
      exceptions = find_exceptions<Sheets>(quantiser, shared.sheets[position], inside, patch);
    SheetSummary& summary = slot.summaries[position];
    if (lane() == 0) summary.level = exceptions.present ? exceptions.fill : quantiser.value(patch[0]);

    const Mode::Prediction prediction = predict_across(patch, has_slot(slot.following, position), inside);
    NextIsLocated::wait();
    fetch(shared.ring[round + 1]);
    Mode::predict_within(patch, prediction);
    clear_outside<Sheets>(patch, inside);

    const Mode::Packer packer(patch, prediction, exceptions.present);
    const u32 words = summarise(packer, exceptions, inside, summary);
    TileIsMeasured::wait();
    if (round > 0) write_packed(shared.ring[round - 1]);
    if (words == 0 || words > MAX_SHEET_WORDS) return;
    packer.write(patch, shared.packed[position]);
    if (exceptions.present)
      write_exceptions<Sheets>(exceptions, slot.extents[position].origin, pitch, shared.packed[position] + words);
  }

  DEVICE void fetch(const TileSlot& slot) {
    if (slot.exists) start_fetch<Sheets>(slot.extents[position], pitch, shared.sheets[position]);
  }

  DEVICE Mode::Prediction predict_across(Patch& codes, bool follows, u32 inside) {
    const auto codes_of = [&](u32 sheet) { return reinterpret_cast<u32*>(shared.sheets[sheet]); };
    if constexpr (Sheets::stacked) {
      replace_patch<Sheets>(codes_of(position), codes);
      CodesAreShared::wait();
    }
    return Mode::predict_across(codes, codes_of(position - follows), follows, inside);
  }

  // Returns the sheet's words; none if the array ends before it.
  static DEVICE u32 summarise(const Mode::Packer& packer, const Exceptions<Real>& exceptions, u32 inside,
                              SheetSummary& summary) {
    const bool exists = any_lane(inside);
    const u32 words = exists ? packer.words() + exceptions.words() : 0;
    const bool flat = exceptions.present ? all_lanes(exceptions.fills == inside) : packer.is_blank();
    if (lane() == 0) {
      summary.words = words;
      summary.entry = SheetEntry::of(words, exceptions.present, exists ? packer.flags() : 0);
      summary.flat = Mode::has_constant_tiles && flat;
    }
    return words;
  }

  DEVICE void write_packed(const TileSlot& slot) {
    const Destination destination = slot.destinations[position];
    u32* out = known_global(destination.out);
    for_each_word(destination.words, [&](u64 word) { out[word] = shared.packed[position][word]; });
    __syncwarp();
  }

  // Kept apart from write_packed so that it runs when the patch's registers are free.
  DEVICE void write_if_raw(const TileSlot& slot) {
    if (!slot.destinations[position].raw) return;
    u32* out = known_global(slot.destinations[position].out);
    copy_values<Sheets>(
        slot.extents[position], pitch, [](u32, const Real* address) { return *address; },
        [&](u32 rank, const Real*, Real value) { store_value(out + rank * VALUE_WORDS<Real>, value); });
  }
};

// As many blocks as an H100's shared memory holds.
extern "C" __global__ void __launch_bounds__(SHEET_THREADS + 32, sizeof(Real) == 4 ? 3 : 4)
compress(const Real* array, IndexEntry* stream, Ledger* ledger, const __grid_constant__ Shape shape,
         const __grid_constant__ Window whole, const __grid_constant__ Quantiser<Real> quantiser) {
  if (const u32 position = warp(); position < SHEETS) SheetEncoder(quantiser, shape.width, position).run();
  else TileManager(array, stream, ledger, shape, whole).run(shared_memory<EncoderMemory>().ring);
}
