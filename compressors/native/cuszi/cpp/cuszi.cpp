// A whole payload of cuszi, as reference/plan.py states it. This is compiled once for every instruction set.
#include "first_format.hpp"
#include "lorenzo.hpp"
#include "pack.hpp"
#include "spline.hpp"
#include "tune.hpp"
#include "unpack.hpp"

namespace gpress::TARGET {
namespace cuszi {
namespace {

constexpr u64 MAX_BYTES = u64{15} << 30;
constexpr i64 TINY_BYTES = 16;  // such an array is always stored verbatim
constexpr u8 FORMAT = 2, LORENZO = 0xff;
constexpr i64 FIRST_PASS_BYTE = 4, LORENZO_HEAD_BYTES = 8;

// An array that coding would not shrink is stored verbatim.
u64 max_payload(const Job& job) {
  const u64 bytes = count_values(job) * job.value_bytes;
  check_job(bytes <= MAX_BYTES, "cuszi takes arrays of at most 15 GiB");
  check_job(job.switches <= (GPRESS_SECOND_PASS | GPRESS_KEEP_SIGN), "a switch is unknown");
  return bytes;
}

// A spline's payload starts with its length in words, its passes and its first value.
i64 anchor_byte(const Triple& shape) { return FIRST_PASS_BYTE + 4 * divide_up<i64>(count_passes(shape), 4); }

// Has each predictor write its payload over the last, if it is shorter.
class Encoder {
 public:
  Encoder(const Job& job, const void* data, u8* payload, Outcome& outcome)
      : job_(job),
        data_(static_cast<const u8*>(data)),
        payload_(payload),
        outcome_(outcome),
        workers_(job, outcome),
        array_bytes_(static_cast<i64>(max_payload(job))),
        shortest_(array_bytes_) {}

  void encode() {
    if (array_bytes_ > TINY_BYTES) job_.value_bytes == 4 ? try_predictors<float>() : try_predictors<double>();
    if (shortest_ == array_bytes_) std::memcpy(payload_, data_, array_bytes_);
    else payload_[shortest_++] = FORMAT;
    outcome_.payload_bytes = shortest_;
  }

 private:
  template <class Real>
  void try_predictors() {
    const auto* values = reinterpret_cast<const Real*>(data_);
    if (job_.method != GPRESS_CUSZI_LORENZO) {
      const Triple shape = fold(job_, false);
      const AllSteps<Real> steps = tighten<Real>(job_.bound);
      const bool keeps_sign = job_.switches & GPRESS_KEEP_SIGN;
      const Spline<Real> spline{shape, Tuner<Real>(values, shape, steps[0]).choose_passes(), steps, keeps_sign};
      std::vector<u8> head(anchor_byte(shape) + sizeof(Real));
      std::transform(spline.passes.begin(), spline.passes.end(), &head[FIRST_PASS_BYTE], std::mem_fn(&Pass::as_byte));
      std::memcpy(&head[anchor_byte(shape)], values, sizeof(Real));
      SymbolStore symbol_store(spline.grids);
      const Symbols symbols = symbol_store.symbols();
      offer(head, spline.grids, symbols, spline.encode(values, symbols, payload_, workers_));
    }
    if (job_.method != GPRESS_CUSZI_SPLINE) {
      const Lorenzo<Real> lorenzo(fold(job_, true), job_.bound);
      std::vector<u8> head(LORENZO_HEAD_BYTES);
      head[FIRST_PASS_BYTE] = LORENZO;
      SymbolStore symbol_store(lorenzo.grids);
      const Symbols symbols = symbol_store.symbols();
      offer(head, lorenzo.grids, symbols, lorenzo.encode(values, symbols, workers_));
    }
  }

  void offer(const std::vector<u8>& head, const Grids& grids, Symbols symbols, i64 exact_values) {
    const Predicted predicted{grids, symbols, data_, job_.value_bytes, (job_.switches & GPRESS_SECOND_PASS) != 0};
    if (write_if_shorter(head, predicted) || is_first_) {
      outcome_.summary[0] = exact_values;
      outcome_.summary[1] = count_bundles(grids);
      outcome_.summary[2] = head[FIRST_PASS_BYTE] != LORENZO;
    }
    is_first_ = false;
  }

  // A second payload is tried behind the first. If it is shorter but did not fit there, it is packed again.
  bool write_if_shorter(const std::vector<u8>& head, const Predicted& predicted) {
    std::vector<u32> index(count_bundles(predicted.grids));
    const auto head_bytes = static_cast<i64>(head.size()), index_bytes = static_cast<i64>(4 * index.size());
    const i64 longest = shortest_ - head_bytes - index_bytes - 4;
    if (longest < 0) return false;
    const i64 start = shortest_ < array_bytes_ ? shortest_ : head_bytes, room = array_bytes_ - start;
    const i64 bytes = pack(predicted, payload_ + start, room, index, workers_);
    if (bytes > longest) return false;
    if (bytes > room) pack(predicted, payload_ + head_bytes, bytes, index, workers_);
    else if (start != head_bytes) std::memmove(payload_ + head_bytes, payload_ + start, bytes);
    std::memcpy(payload_, head.data(), head_bytes);
    std::memcpy(payload_ + head_bytes + bytes, index.data(), index_bytes);
    shortest_ = head_bytes + bytes + index_bytes;
    store<u32>(payload_, shortest_ / 4);
    return true;
  }

  const Job& job_;
  const u8* data_;
  u8* payload_;
  Outcome& outcome_;
  Workers workers_;
  i64 array_bytes_, shortest_;  // the second without the format's byte
  bool is_first_ = true;
};

// Reads the bundles and the index, and has `predict` turn their symbols into values.
void unpack(const Job& job, const u8* start, i64 bytes, const Grids& grids, const Workers& workers,
            const std::function<void(Symbols)>& predict) {
  const i64 bundles = count_bundles(grids), body_bytes = bytes - 4 * bundles;
  require(body_bytes >= 0);
  const Index index{start, start + body_bytes};
  index.check(bundles, body_bytes);
  SymbolStore symbol_store(grids);
  const Symbols symbols = symbol_store.symbols(start);  // the index lets an exact value be read beyond its end
  const Unpacked unpacked{grids, symbols, job.value_bytes};
  const auto values = static_cast<i64>(count_values(job));
  PerThread<GroupUnpacker> unpackers(workers.for_values(values));
  workers.share(bundles, values, [&](i64 bundle, u32 thread) {
    unpack_bundle(start + index.start_of(bundle), index.length_of(bundle), bundle, unpackers[thread], unpacked);
  });
  predict(symbols);
}

template <class Real>
void decode_as(const Job& job, const u8* payload, i64 bytes, Real* out, const Workers& workers) {
  if (bytes % 4 == 0) return first_format::decode(job, payload, bytes, out, workers);
  --bytes;
  require(bytes > LORENZO_HEAD_BYTES && load<u32>(payload) == bytes / 4 && payload[bytes] == FORMAT);
  if (payload[FIRST_PASS_BYTE] == LORENZO) {
    require(job.method != GPRESS_CUSZI_SPLINE);
    const Lorenzo<Real> lorenzo(fold(job, true), job.bound);
    unpack(job, payload + LORENZO_HEAD_BYTES, bytes - LORENZO_HEAD_BYTES, lorenzo.grids, workers,
           [&](Symbols symbols) { lorenzo.decode(symbols, out, workers); });
    return lorenzo.turned.undo(out, workers);
  }
  const Triple shape = fold(job, false);
  const i64 anchor = anchor_byte(shape), head_bytes = anchor + i64{sizeof(Real)};
  require(job.method != GPRESS_CUSZI_LORENZO && bytes > head_bytes);
  const bool keeps_sign = job.switches & GPRESS_KEEP_SIGN;
  const Spline<Real> spline{shape, read_passes(shape, payload + FIRST_PASS_BYTE), tighten<Real>(job.bound), keeps_sign};
  unpack(job, payload + head_bytes, bytes - head_bytes, spline.grids, workers,
         [&](Symbols symbols) { spline.decode(payload + anchor, symbols, out, workers); });
  spline.turned.undo(out, workers);
}

void encode(const Job& job, const void* data, u8* payload, Outcome& outcome) {
  Encoder(job, data, payload, outcome).encode();
}

// The length tells a verbatim array, the first format and today's apart.
void decode(const Job& job, const u8* payload, u64 bytes, const Window* window, void* out, Outcome& outcome) {
  check_job(!window, "cuszi decodes only whole arrays");
  const u64 array_bytes = max_payload(job);
  if (bytes == array_bytes) {
    std::memcpy(out, payload, bytes);
    return;
  }
  check_stream(bytes < array_bytes && bytes % 4 <= (array_bytes > TINY_BYTES),
               "no payload of this array has its length");
  const Workers workers(job, outcome);
  if (job.value_bytes == 4) decode_as(job, payload, static_cast<i64>(bytes), static_cast<float*>(out), workers);
  else decode_as(job, payload, static_cast<i64>(bytes), static_cast<double*>(out), workers);
}

}  // namespace
}  // namespace cuszi

extern const Codec CUSZI{cuszi::max_payload, cuszi::encode, cuszi::decode};

}  // namespace gpress::TARGET
