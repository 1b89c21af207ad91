// A whole payload: the index, and the tiles, which threads take a batch at a time.
#include "threads.hpp"
#include "tiles.hpp"

namespace gpress::TARGET::cuszp {
namespace {

constexpr u64 INDEX_ENTRY_BYTES = 8;
constexpr u64 BATCH_TILES = 16;             // half a megabyte of values, so that a batch's words stay in cache
constexpr u64 VALUES_PER_THREAD = 1 << 18;  // these take several times as long as starting it

template <class Real, class Call>
void with_quantiser(const Job& job, const Call& call) {
  const bool is_absolute = job.bound_kind == GPRESS_ABS_BOUND && job.bound >= std::numeric_limits<Real>::denorm_min();
  if (job.bound_kind == GPRESS_PW_REL_BOUND) call(Pointwise<Real>(job.bound));
  else if (is_absolute) call(Absolute<Real>(job.bound));
  else call(Lossless<Real>());
}

template <class Call>
void with_tiles(const Job& job, const Call& call) {
  const Geometry geometry = choose_geometry(job);
  const auto with_this = [&](const auto& quantiser) {
    call(Tiles<std::decay_t<decltype(quantiser)>>{geometry, quantiser, job.method});
  };
  if (job.value_bytes == 4) with_quantiser<float>(job, with_this);
  else with_quantiser<double>(job, with_this);
}

Window whole(const Geometry& geometry) {
  return {{}, {geometry.depth, geometry.height, geometry.width}, nullptr, geometry.tiles};
}

u64 max_payload(const Job& job) {
  return INDEX_ENTRY_BYTES * choose_geometry(job).tiles + count_values(job) * job.value_bytes;
}

template <class Kind>
void encode_tiles(const Job& job, const Tiles<Kind>& coder, const void* data, u8* payload, Outcome& outcome) {
  using Bits = const typename Kind::Bits;
  const Box<Bits> array(coder.geometry, whole(coder.geometry), static_cast<Bits*>(data));
  const u64 tiles = coder.geometry.tiles, index_bytes = INDEX_ENTRY_BYTES * tiles;
  const u64 scratch_words = std::min(tiles, BATCH_TILES) * TILE_WORDS + OVERRUN_WORDS;
  const u32 threads = threads_for(job, count_values(job), VALUES_PER_THREAD);
  const auto scratch = uninitialised<u32>(threads * scratch_words);
  RunningTotal words;

  outcome.threads = share_out(divide_up(tiles, BATCH_TILES), threads, [&](u64 batch, u32 thread) {
    const u64 first = batch * BATCH_TILES, count = std::min(tiles - first, BATCH_TILES);
    u32* start = &scratch[thread * scratch_words];
    Writer out{start};
    std::array<u64, BATCH_TILES> entries{};
    for (u64 i = 0; i < count; ++i) {
      entries[i] = coder.encode(array, first + i, out);
      entries[i] |= out.cursor - start;
    }
    const u64 size = out.cursor - start, before = words.add(batch, size);
    for (u64 i = 0; i < count; ++i) store(payload + INDEX_ENTRY_BYTES * (first + i), entries[i] + before);
    std::memcpy(payload + index_bytes + 4 * before, start, 4 * size);
  });
  outcome.payload_bytes = index_bytes + 4 * words.total();
}

void check_window(const Window& window, const Geometry& geometry) {
  const Window all = whole(geometry);
  for (int axis = 0; axis < 3; ++axis)
    check_job(window.start[axis] < all.length[axis] && window.length[axis] <= all.length[axis] - window.start[axis],
              "the window lies outside the array");
  for (u64 i = 0; i < window.tile_count; ++i) check_job(window.tiles[i] < geometry.tiles, "the array has no such tile");
}

template <class Kind>
void decode_tiles(const Job& job, const Tiles<Kind>& coder, const u8* payload, u64 bytes, const Window& window,
                  void* out, Outcome& outcome) {
  using Bits = typename Kind::Bits;
  const Box<Bits> box(coder.geometry, window, static_cast<Bits*>(out));
  const u64 index_bytes = INDEX_ENTRY_BYTES * coder.geometry.tiles;
  check_stream(bytes >= index_bytes && bytes % 4 == 0, "its payload ends within its index or within a word");
  const u64 body_words = (bytes - index_bytes) / 4;
  const auto entry = [&](u64 tile) { return load<u64>(payload + INDEX_ENTRY_BYTES * tile); };

  const u32 threads = threads_for(job, window.tile_count * coder.SHEETS * SHEET_CAPACITY, VALUES_PER_THREAD);
  outcome.threads = share_out(divide_up(window.tile_count, BATCH_TILES), threads, [&](u64 batch, u32 /*thread*/) {
    for (u64 i = batch * BATCH_TILES; i < std::min(window.tile_count, (batch + 1) * BATCH_TILES); ++i) {
      const u64 tile = window.tiles ? window.tiles[i] : i;
      const u64 start = tile ? entry(tile - 1) & low_bits(END_BITS) : 0, end = entry(tile) & low_bits(END_BITS);
      check_stream(start <= end && end <= body_words, "its index does not fit its length");
      coder.decode(tile, entry(tile), {payload + index_bytes + 4 * start, end - start, end + SLACK_WORDS <= body_words},
                   box);
    }
  });
}

void encode(const Job& job, const void* data, u8* payload, Outcome& outcome) {
  with_tiles(job, [&](const auto& coder) { encode_tiles(job, coder, data, payload, outcome); });
}

void decode(const Job& job, const u8* payload, u64 bytes, const Window* window, void* out, Outcome& outcome) {
  with_tiles(job, [&](const auto& coder) {
    if (window) check_window(*window, coder.geometry);
    decode_tiles(job, coder, payload, bytes, window ? *window : whole(coder.geometry), out, outcome);
  });
}

}  // namespace
}  // namespace gpress::TARGET::cuszp

namespace gpress::TARGET {
extern const Codec CUSZP{cuszp::max_payload, cuszp::encode, cuszp::decode};
}
