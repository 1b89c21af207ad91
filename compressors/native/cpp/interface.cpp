// The C interface: checks a job, chooses the instruction set, and lets no exception out.
#include <cmath>

#include "codec.hpp"
#include "threads.hpp"

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "payloads are read in place, as little-endian words");

namespace gpress {
namespace portable {
extern const Codec CUSZP, CUSZI;
}
namespace avx2 {
extern const Codec CUSZP, CUSZI;
}
namespace avx512 {
extern const Codec CUSZP, CUSZI;
}

namespace {

void check(const Job& job) {
  check_job(job.method <= GPRESS_CUSZI_AUTO, "the method is unknown");
  check_job(job.value_bytes == 4 || job.value_bytes == 8, "values must have 4 or 8 bytes");
  check_job(job.rank <= MAX_RANK, "the array has more than 64 axes");
  u64 room = MAX_VALUES;
  for (u32 axis = 0; axis < job.rank; ++axis) {
    check_job(job.shape[axis] > 0 && job.shape[axis] <= room, "the array is empty, or has over 2^44 values");
    room /= job.shape[axis];
  }
  const bool takes_any_kind = job.method == GPRESS_CUSZP_TILED && job.bound_kind <= GPRESS_PW_REL_BOUND;
  check_job(takes_any_kind || job.bound_kind == GPRESS_ABS_BOUND, "the method takes no bound of that kind");
  check_job(std::isfinite(job.bound) && job.bound >= 0, "the bound must be finite and not negative");
  check_job(job.instruction_set <= gpress_native_instruction_set(), "this processor lacks that instruction set");
}

const Codec& codec_for(const Job& job) {
  const bool is_cuszp = job.method < GPRESS_CUSZI_SPLINE;
#ifdef __x86_64__
  const u32 chosen = job.instruction_set ? job.instruction_set : gpress_native_instruction_set();
  if (chosen == GPRESS_AVX512) return is_cuszp ? avx512::CUSZP : avx512::CUSZI;
  if (chosen == GPRESS_AVX2) return is_cuszp ? avx2::CUSZP : avx2::CUSZI;
#endif
  return is_cuszp ? portable::CUSZP : portable::CUSZI;
}

template <class Call>
Outcome attempt(const Job& job, const Call& call) {
  return reporting([&](Outcome& outcome) {
    const DefaultRounding rounding;
    check(job);
    call(codec_for(job), outcome);
  });
}

}  // namespace
}  // namespace gpress

using namespace gpress;

uint32_t gpress_native_instruction_set() {
#ifdef __x86_64__  // these are the features that setup.py compiles for
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi2")) {
    const bool has_avx512 = __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512cd") &&
                            __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
    return has_avx512 ? GPRESS_AVX512 : GPRESS_AVX2;
  }
#endif
  return GPRESS_PORTABLE;
}

Outcome gpress_native_max_payload(const Job* job) {
  return attempt(*job, [&](const Codec& codec, Outcome& outcome) { outcome.payload_bytes = codec.max_payload(*job); });
}

Outcome gpress_native_encode(const Job* job, const void* data, void* payload) {
  return attempt(*job, [&](const Codec& codec, Outcome& outcome) {
    codec.encode(*job, data, static_cast<u8*>(payload), outcome);
  });
}

Outcome gpress_native_decode(const Job* job, const void* payload, uint64_t payload_bytes, const Window* window,
                             void* out) {
  return attempt(*job, [&](const Codec& codec, Outcome& outcome) {
    codec.decode(*job, static_cast<const u8*>(payload), payload_bytes, window, out, outcome);
  });
}
