// Whole streams: the header, a payload or slabs, and the checksum. docs/stream-format.md describes them.
#include <cmath>
#include <cstdlib>

#include "header.hpp"
#include "zlib.hpp"

namespace gpress {
namespace {

struct __attribute__((packed)) SlabRecord {
  u64 number, payload_bytes, correction_bytes;
  u32 checksum;  // of the decoded values
};

// Corrections are a bit for each value, from the top of each byte, and then the marked values.
u64 mask_bytes(u64 values) { return divide_up<u64>(values, 8); }

void apply_corrections(const u8* packed, u64 size, u64 values, u64 value_bytes, u8* out) {
  const u64 room = mask_bytes(values) + values * value_bytes;
  const auto raw = uninitialised<u8>(room);
  const u64 length = zlib::inflate(packed, size, raw.get(), room);
  u64 used = mask_bytes(values);
  check_stream(used <= length, "a slab's mask is cut short");
  for (u64 i = 0; i < values; ++i) {
    if (!(raw[i / 8] & 128 >> i % 8)) continue;
    check_stream(used + value_bytes <= length, "a slab has fewer exact values than its mask");
    std::memcpy(out + i * value_bytes, &raw[used], value_bytes);
    used += value_bytes;
  }
  check_stream(used == length, "a slab has more exact values than its mask");
}

// Returns where the next slab starts.
const u8* decode_slab(const Job& job, u64 number, const u8* start, const u8* end, u8* out) {
  check_stream(static_cast<u64>(end - start) >= sizeof(SlabRecord), "a slab is missing");
  const auto record = load<SlabRecord>(start);
  const u8* payload = start + sizeof record;
  const u64 room = end - payload, values = count_values(job);
  check_stream(record.number == number && record.payload_bytes <= room &&
                   record.correction_bytes <= room - record.payload_bytes &&
                   record.payload_bytes + record.correction_bytes > 0,
               "a slab is not in its place");
  if (record.payload_bytes) succeeded(gpress_native_decode(&job, payload, record.payload_bytes, nullptr, out));
  else std::memset(out, 0, values * job.value_bytes);
  const u8* corrections = payload + record.payload_bytes;
  if (record.correction_bytes) apply_corrections(corrections, record.correction_bytes, values, job.value_bytes, out);
  check_stream(zlib::checksum(out, values * job.value_bytes) == record.checksum,
               "a slab does not decode to the values that were verified");
  return corrections + record.correction_bytes;
}

// A slab has length 1 before the axis that it cuts, and is whole after it.
void decode_slabs(const Header& header, Job job, const u8* start, const u8* end, u8* out) {
  const std::vector<u64>&whole = header.shape, &usual = header.slab_shape;
  std::vector<u64> shape = usual;
  Json::check(!usual.empty() && usual.size() == whole.size() && header.values > 0);
  const auto axis =
      std::find_if(usual.begin(), usual.end() - 1, [](u64 length) { return length != 1; }) - usual.begin();
  Json::check(usual[axis] > 0 && std::equal(usual.begin() + axis + 1, usual.end(), whole.begin() + axis + 1));
  job.shape = shape.data();

  const u8* out_end = out + header.values * job.value_bytes;
  for (u64 number = 0; out < out_end;) {
    for (u64 left = whole[axis]; left > 0; left -= shape[axis]) {
      shape[axis] = std::min(left, usual[axis]);
      start = decode_slab(job, number++, start, end, out);
      out += count_values(job) * job.value_bytes;
    }
  }
  check_stream(start == end, "it goes on after its last slab");
}

// Memory that the caller can take over.
class Stream {
 public:
  void append(const void* bytes, u64 count) {
    std::copy_n(static_cast<const u8*>(bytes), count, room_for(count));
    size_ += count;
  }

  // Returns the payload, which stays where it is until more is appended.
  const u8* append_payload(const Job& job, const void* data, Outcome& outcome) {
    u8* payload = room_for(succeeded(gpress_native_max_payload(&job)).payload_bytes);
    outcome = succeeded(gpress_native_encode(&job, data, payload));
    size_ += outcome.payload_bytes;
    return payload;
  }

  void* finish(Outcome& outcome) {
    const u32 checksum = zlib::checksum(bytes_.get(), size_);
    append(&checksum, sizeof checksum);
    outcome.payload_bytes = size_;
    return bytes_.release();
  }

 private:
  u8* room_for(u64 count) {
    u8* old = bytes_.release();
    auto* resized = static_cast<u8*>(std::realloc(old, size_ + count));
    bytes_.reset(resized ? resized : old);
    if (!resized) throw std::bad_alloc();
    return resized + size_;
  }

  struct Free {
    void operator()(u8* bytes) const { std::free(bytes); }
  };
  std::unique_ptr<u8, Free> bytes_;
  u64 size_ = 0;
};

Stream start_stream(const Job& job, const double* fill_value) {
  const std::string header = write_header(job, fill_value);
  Stream stream;
  stream.append(header.data(), header.size());
  return stream;
}

template <class Real>
class FillKeeper {
 public:
  FillKeeper(const Job& job, const void* data, double fill, bool marks_missing)
      : job_(job),
        data_(static_cast<const Real*>(data)),
        count_(count_values(job)),
        fill_(static_cast<Real>(fill)),
        marks_missing_(marks_missing) {}

  // Most arrays have no value near the fill, and need not be decoded to find out.
  bool is_kept_by(const u8* payload, u64 size) {
    if (job_.bound_kind == GPRESS_NO_BOUND || !std::isfinite(fill_)) return true;
    if (fill_ == 0 && !marks_missing_ && job_.method < GPRESS_CUSZI_SPLINE) return true;  // cuszp keeps zeros
    const double reach =
        job_.bound_kind == GPRESS_ABS_BOUND ? job_.bound : std::abs(fill_) * job_.bound / (1 - job_.bound);
    const auto is_near = [&](Real value) { return std::abs(double{value} - fill_) <= 2 * reach; };
    if (!std::count_if(data_, data_ + count_, is_near)) return true;
    decode(payload, size);
    const auto agree = [&](Real value, Real decoded) {
      return value == fill_ ? decoded == fill_ : decoded != fill_ || !marks_missing_;
    };
    return std::equal(data_, data_ + count_, decoded_.begin(), agree);
  }

  // In a slab with corrections. The codec gets the value before each fill in its place, and so no jumps.
  Stream with_corrections(Outcome& outcome) {
    std::vector<Real> bridged(data_, data_ + count_);
    const auto first = std::find_if(bridged.begin(), bridged.end(), [&](Real value) { return value != fill_; });
    Real last = first == bridged.end() ? 0 : *first;
    for (Real& value : bridged) last = value = value == fill_ ? last : value;
    Stream bare;
    const u8* payload = bare.append_payload(job_, bridged.data(), outcome);
    decode(payload, outcome.payload_bytes);
    const std::vector<u8> corrections = zlib::deflate(correct());

    const double fill = fill_;
    const SlabRecord record{0, outcome.payload_bytes, corrections.size(),
                            zlib::checksum(decoded_.data(), count_ * sizeof(Real))};
    Stream stream = start_stream(job_, &fill);
    stream.append(&record, sizeof record);
    stream.append(payload, outcome.payload_bytes);
    stream.append(corrections.data(), corrections.size());
    return stream;
  }

 private:
  void decode(const u8* payload, u64 size) {
    decoded_.resize(count_);
    succeeded(gpress_native_decode(&job_, payload, size, nullptr, decoded_.data()));
  }

  std::vector<u8> correct() {
    std::vector<u8> raw(mask_bytes(count_));
    for (u64 i = 0; i < count_; ++i) {
      if (data_[i] != fill_ && decoded_[i] != fill_) continue;
      raw[i / 8] |= 128 >> i % 8;
      raw.resize(raw.size() + sizeof(Real));
      store(&raw[raw.size() - sizeof(Real)], decoded_[i] = data_[i]);
    }
    return raw;
  }

  const Job& job_;
  const Real* data_;
  u64 count_;
  Real fill_;
  bool marks_missing_;
  std::vector<Real> decoded_;
};

template <class Real>
Stream encode_stream(const Job& job, const void* data, const double* fill_value, bool marks_missing, Outcome& outcome) {
  Stream stream = start_stream(job, nullptr);
  const u8* payload = stream.append_payload(job, data, outcome);
  if (!fill_value) return stream;
  check_job(job.rank > 0, "a fill value needs an array with at least one axis");
  FillKeeper<Real> keeper(job, data, *fill_value, marks_missing);
  return keeper.is_kept_by(payload, outcome.payload_bytes) ? std::move(stream) : keeper.with_corrections(outcome);
}

}  // namespace
}  // namespace gpress

using namespace gpress;

Outcome gpress_stream_describe(const void* stream, uint64_t stream_bytes, gpress_stream_info* info) {
  return reporting([&](Outcome& /*outcome*/) {
    const Header header(static_cast<const u8*>(stream), stream_bytes);
    const u32 value_bytes = header.job.value_bytes;
    *info = {
        value_bytes, static_cast<u32>(header.shape.size()), {}, header.is_fortran_order, header.values * value_bytes};
    std::copy(header.shape.begin(), header.shape.end(), info->shape);
  });
}

Outcome gpress_stream_decode(const void* stream, uint64_t stream_bytes, uint32_t threads, void* out,
                             uint64_t out_bytes) {
  return reporting([&](Outcome& outcome) {
    const auto* start = static_cast<const u8*>(stream);
    const Header header(start, stream_bytes);
    const u8 *payload = start + header.bytes, *end = start + stream_bytes - CHECKSUM_BYTES;
    check_stream(zlib::checksum(start, end - start) == load<u32>(end), "it fails its checksum");
    check_job(out_bytes == header.values * header.job.value_bytes, "the stream holds an array of another size");
    Job job = header.job;
    job.rank = header.shape.size();
    job.shape = header.shape.data();
    job.threads = threads;
    if (header.has_slabs) decode_slabs(header, job, payload, end, static_cast<u8*>(out));
    else if (header.values) outcome = succeeded(gpress_native_decode(&job, payload, end - payload, nullptr, out));
  });
}

Outcome gpress_stream_encode(const Job* job, const void* data, const double* fill_value, uint32_t marks_missing,
                             void** stream) {
  return reporting([&](Outcome& outcome) {
    succeeded(gpress_native_max_payload(job));  // which checks the job
    const auto encode = job->value_bytes == 4 ? encode_stream<float> : encode_stream<double>;
    *stream = encode(*job, data, fill_value, marks_missing != 0, outcome).finish(outcome);
  });
}
