// The encoder: fetch, quantise, predict, pack and place, with each warp on one sheet of a tile.
#include "assemble.cuh"
#include "exceptions.cuh"
#include "place.cuh"
#include "variant.cuh"

// What crosses the one barrier that every round has. Rounds alternate between two copies, so that
// a fast warp cannot overwrite what a slow one has yet to read.
struct Round {
  SheetSummary<Real> summaries[WARPS];
  u64 earlier_words[WARPS];
  u32 ticket;
};

struct EncoderMemory {
  Real sheets[WARPS][SHEET_CAPACITY];
  u32 staged[WARPS][MAX_SHEET_WORDS];
  TilePart waiting[WARPS];
  Round rounds[2];
};

extern "C" __device__ const u32 shared_bytes = sizeof(EncoderMemory);

class Encoder {
 public:
  DEVICE Encoder(const Real* array, IndexEntry* stream, Ledger* ledger, const Shape& shape,
                 const Window& whole, const Quantiser<Real>& quantiser)
      : array(array), stream(stream), ledger(ledger), shape(shape), whole(whole),
        quantiser(quantiser), placer(ledger, shape.tiles) {}

  DEVICE void run() {
    u32 tile = draw_tile(shared.rounds[0]);
    fetch(tile);
    u32 next_tile = draw_tile(shared.rounds[1]), parity = 0;
    for (; tile < shape.tiles; parity ^= 1) {
      encode(tile, next_tile, shared.rounds[parity]);
      tile = next_tile;
      next_tile = placer.tile_of(shared.rounds[parity].ticket);
    }
    count_earlier_words(placer.peek(waiting_tile), shared.rounds[parity]);
    __syncthreads();
    place_waiting_tile(shared.rounds[parity]);
  }

 private:
  const Real* array;
  IndexEntry* stream;
  Ledger* ledger;
  const Shape& shape;
  const Window& whole;
  const Quantiser<Real>& quantiser;
  Placer placer;
  EncoderMemory& shared = shared_memory<EncoderMemory>();
  const u32 position = warp();

  u32 inside, values;  // of the sheet being fetched
  bool follows;
  bool is_waiting = false;  // a packed tile has yet to be placed
  u32 waiting_tile = 0;
  u64 start = 0;  // of the tile placed last

  DEVICE u32 draw_tile(Round& round) {
    if (threadIdx.x == 0) round.ticket = placer.draw_ticket();
    __syncthreads();
    return placer.tile_of(round.ticket);
  }

  DEVICE void fetch(u32 tile) {
    if (tile >= shape.tiles) return;
    const Sheet sheet = locate_sheet<Real, Sheets>(shape, tile, position);
    start_fetch<Sheets>(extent_of<Sheets>(sheet, array, whole), shape.width, shared.sheets[position]);
    inside = slots_inside<Sheets>(sheet);
    values = sheet.values();
    follows = sheet.follows;
  }

  DEVICE void encode(u32 tile, u32 next_tile, Round& round) {
    const u32 ticket = threadIdx.x == 0 ? placer.draw_ticket() : 0;
    const u32 own_inside = inside, own_values = values;
    finish_copies();

    Patch patch;
    Exceptions<Real> exceptions;
    if (!all_lanes(quantise<Sheets>(quantiser, shared.sheets[position], patch)))
      exceptions = find_exceptions<Sheets>(quantiser, shared.sheets[position], inside, patch);
    const Real level = exceptions.present ? exceptions.fill : quantiser.value(patch[0]);

    const Mode::Prediction prediction = predict_across_sheets(patch);
    fetch(next_tile);
    const Vector<u32, 4> ledger_entries = placer.peek(waiting_tile);
    Mode::predict_within(patch, prediction);
    clear_outside<Sheets>(patch, own_inside);

    const Mode::Packer packer(patch, prediction, exceptions.present);
    const u32 words = own_values ? packer.words() + exceptions.words() : 0;
    const bool flat = Mode::has_constant_tiles &&
                      (exceptions.present ? all_lanes(exceptions.fills == own_inside) : packer.is_blank());
    if (lane() == 0) round.summaries[position] = {own_values << 16 | words, flat, level};
    if (threadIdx.x == 0) round.ticket = ticket;
    count_earlier_words(ledger_entries, round);
    __syncthreads();

    const SheetEntry entry = SheetEntry::of(words, exceptions.present, own_values ? packer.flags() : 0);
    const TilePart part = plan_tile(round.summaries, tile, position, entry);
    if (threadIdx.x == 0) placer.publish(tile, part.tile_words);
    place_waiting_tile(round);
    stage(part, packer, patch, exceptions, level);
  }

  // Leaves this warp's part of shared.sheets free for the next tile.
  DEVICE Mode::Prediction predict_across_sheets(Patch& codes) {
    const auto codes_of = [&](u32 sheet) { return reinterpret_cast<u32*>(shared.sheets[sheet]); };
    __syncwarp();
    if constexpr (Sheets::stacked) {
      write_patch<Sheets>(codes_of(position), codes);
      __syncthreads();
    }
    const auto prediction = Mode::predict_across(codes, codes_of(position - follows), follows, inside);
    if constexpr (Sheets::stacked) __syncthreads();
    return prediction;
  }

  DEVICE void count_earlier_words(const Vector<u32, 4>& ledger_entries, Round& round) {
    const u64 words = placer.sum_up_to(waiting_tile, ledger_entries);
    if (lane() == 0) round.earlier_words[position] = words;
  }

  DEVICE void place_waiting_tile(const Round& round) {
    if (!is_waiting) return;
#pragma unroll
    for (int i = 0; i < WARPS; ++i) start += round.earlier_words[i];
    const TilePart part = shared.waiting[position];
    write_part<Sheets>(part, position, shared.staged[position], start, array, shape, whole, stream);
    if (threadIdx.x == 0 && part.tile == shape.tiles - 1)
      ledger->stream_bytes = shape.tiles * sizeof(IndexEntry) + 4 * (start + part.tile_words);
    __syncwarp();
  }

  DEVICE void stage(const TilePart& part, const Mode::Packer& packer, const Patch& patch,
                    const Exceptions<Real>& exceptions, Real level) {
    u32* staged = shared.staged[position];
    is_waiting = true;
    waiting_tile = part.tile;
    if (lane() == 0) shared.waiting[position] = part;
    if (part.kind == CONSTANT && lane() == 0) store_value(staged, level);
    if (part.kind != CODED || part.words == 0) return;
    packer.write(patch, staged);
    if (exceptions.present) {
      const Sheet sheet = locate_sheet<Real, Sheets>(shape, part.tile, position);
      write_exceptions<Sheets>(exceptions, array + sheet.origin_in(whole), shape.width, staged + part.words);
    }
  }
};

extern "C" __global__ void __launch_bounds__(THREADS, sizeof(Real) == 4 ? 3 : 4)
compress(const Real* array, IndexEntry* stream, Ledger* ledger, const __grid_constant__ Shape shape,
         const __grid_constant__ Window whole, const __grid_constant__ Quantiser<Real> quantiser) {
  Encoder(array, stream, ledger, shape, whole, quantiser).run();
}
