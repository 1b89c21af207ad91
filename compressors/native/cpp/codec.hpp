// What a codec offers to interface.cpp, and the small tools that both codecs use.
#pragma once
#include <cstdint>
#include <cstring>
#include <exception>
#include <memory>
#include <new>

#include "gpress_native.h"

// For a small function in a loop that must be vectorised, or whose vectors must stay in registers.
#ifdef __SANITIZE_ADDRESS__  // with a check on every access, so much inlining would take the compiler many minutes
#define INLINE_LAMBDA
#else
#define INLINE_LAMBDA __attribute__((always_inline))
#endif
#define INLINE inline INLINE_LAMBDA

using u8 = std::uint8_t;
using u16 = std::uint16_t;
using u32 = std::uint32_t;
using u64 = std::uint64_t;
using u128 = unsigned __int128;
using i32 = std::int32_t;
using i64 = std::int64_t;

namespace gpress {

using Job = gpress_native_job;
using Outcome = gpress_native_outcome;
using Window = gpress_native_window;

constexpr u32 MAX_RANK = 64;
constexpr u64 MAX_VALUES = u64{1} << 44;  // so that no count of bits or bytes overflows

// Each codec defines one in the namespace TARGET, once for every instruction set. Jobs are valid by then.
struct Codec {
  u64 (*max_payload)(const Job& job);
  void (*encode)(const Job& job, const void* data, u8* payload, Outcome& outcome);
  void (*decode)(const Job& job, const u8* payload, u64 bytes, const Window* window, void* out, Outcome& outcome);
};

struct Failure : std::exception {
  int status;
  const char* message;

  Failure(int status, const char* message) : status(status), message(message) {}
};

// For a function of the C interface, which lets no exception out.
template <class Call>
Outcome reporting(const Call& call) {
  Outcome outcome{GPRESS_NATIVE_OK, 1, nullptr, 0, {}};
  try {
    call(outcome);
  } catch (const Failure& failure) {
    outcome.status = failure.status;
    outcome.message = failure.message;
  } catch (const std::bad_alloc&) {
    outcome.status = GPRESS_NATIVE_NO_MEMORY;
    outcome.message = "there is too little memory for the codec's scratch";
  }
  return outcome;
}

// For a caller of that interface.
inline Outcome succeeded(const Outcome& outcome) {
  if (outcome.status != GPRESS_NATIVE_OK) throw Failure{outcome.status, outcome.message};
  return outcome;
}

INLINE void check_stream(bool is_sound, const char* otherwise) {
  if (!is_sound) throw Failure{GPRESS_NATIVE_DAMAGED, otherwise};
}

INLINE void check_job(bool is_valid, const char* otherwise) {
  if (!is_valid) throw Failure{GPRESS_NATIVE_INVALID, otherwise};
}

template <class T>
INLINE T load(const void* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

template <class T>
INLINE void store(void* to, const T& value) {
  std::memcpy(to, &value, sizeof value);
}

template <class To, class From>
INLINE To bit_cast(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  return load<To>(&from);
}

template <class T>
constexpr T divide_up(T total, T part) {
  return (total + part - 1) / part;
}

// So many ones at the low end, from 0 to 63.
constexpr u64 low_bits(int count) { return (u64{1} << count) - 1; }
constexpr int bit_length(u64 number) { return number ? 64 - __builtin_clzll(number) : 0; }
constexpr int count_ones(u64 number) { return __builtin_popcountll(number); }

// Unlike a std::vector's, its memory is not written first.
template <class T>
std::unique_ptr<T[]> uninitialised(u64 count) {
  return std::unique_ptr<T[]>(new T[count]);
}

inline u64 count_values(const Job& job) {
  u64 count = 1;
  for (u32 axis = 0; axis < job.rank; ++axis) count *= job.shape[axis];
  return count;
}

}  // namespace gpress
