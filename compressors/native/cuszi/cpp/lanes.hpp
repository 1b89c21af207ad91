// What the compiler's vector types lack: masks as bits, partial vectors, rounding and transposing.
#pragma once
#include <functional>
#include <limits>

#include "steps.hpp"
#include "vectors.hpp"

#ifdef __SSE2__
#include <immintrin.h>
#endif

namespace gpress::TARGET::cuszi {

constexpr u64 EACH_BYTE = 0x0101010101010101;

template <class V>
using Lane = std::decay_t<decltype(V{}[0])>;
template <class V>
constexpr int LANES = sizeof(V) / sizeof(Lane<V>);

// So many words as a vector has values.
template <class Real>
using WordsFor = Vector<u32, 4 * PER_VECTOR<Real>>;

template <class Real>
INLINE Vector<Real> broadcast(Real value) {
  return value - Vector<Real>{};  // a sum would lose the sign of zero
}

// A bit for each lane of a comparison.
template <class Mask>
INLINE u64 true_lanes(Mask mask) {
  constexpr int BYTES = sizeof(Lane<Mask>);
#if defined(__AVX512BW__)
  const auto all = bit_cast<__m512i>(mask);
  return BYTES == 1 ? _mm512_movepi8_mask(all) : BYTES == 4 ? _mm512_movepi32_mask(all) : _mm512_movepi64_mask(all);
#elif defined(__AVX2__)
  if constexpr (BYTES == 1) return static_cast<u32>(_mm256_movemask_epi8(bit_cast<__m256i>(mask)));
  return BYTES == 4 ? _mm256_movemask_ps(bit_cast<__m256>(mask)) : _mm256_movemask_pd(bit_cast<__m256d>(mask));
#else
  const auto halves = bit_cast<Vector<u64>>(mask);
  constexpr u64 OWN_BITS = BYTES == 1 ? 0x8040201008040201 : BYTES == 4 ? 0x200000001 : 1;
  return (halves[0] & OWN_BITS) * EACH_BYTE >> 56 | (halves[1] & OWN_BITS) * EACH_BYTE >> 56 << 8 / BYTES;
#endif
}

template <class Mask>
INLINE bool all_of(Mask mask) {
  if constexpr (VECTOR_BYTES > 16) return true_lanes(mask) == ~u64{0} >> (64 - LANES<Mask>);
  const auto halves = bit_cast<Vector<u64>>(mask);
  return (halves[0] & halves[1]) == ~u64{0};
}

template <class V>
INLINE bool has_ones(V bits) {
  return !all_of(bit_cast<Vector<u32>>(bits) == 0);
}

template <class V>
INLINE Lane<V> or_of_lanes(V words) {
  return reduce_vector(words, std::bit_or<>{});
}

template <class V>
INLINE Lane<V> sum_of_lanes(V numbers) {
  return reduce_vector(numbers, std::plus<>{});
}

// Calls `work(first, count)` for each vector of a row. Only the last can be partial.
template <class T, class Work>
INLINE void for_vectors(i64 length, const Work& work) {
  i64 first = 0;
  for (; first + PER_VECTOR<T> <= length; first += PER_VECTOR<T>) work(first, PER_VECTOR<T>);
  if (first < length) work(first, length - first);
}

// The other lanes are zero, and nothing is read for them.
template <class T>
INLINE Vector<T> load_some(const T* from, i64 count) {
  if (count == PER_VECTOR<T>) return load_vector(from);
#if defined(__AVX512BW__)
  return bit_cast<Vector<T>>(_mm512_maskz_loadu_epi32(_bzhi_u32(~0U, count * sizeof(T) / 4), from));
#elif defined(__AVX2__)
  const auto mask = Vector<u32>{0, 4, 8, 12, 16, 20, 24, 28} < static_cast<u32>(count * sizeof(T));
  return bit_cast<Vector<T>>(_mm256_maskload_ps(reinterpret_cast<const float*>(from), bit_cast<__m256i>(mask)));
#else
  Vector<T> lanes{};
  for (int lane = 0; lane < PER_VECTOR<T>; ++lane)
    if (lane < count) lanes[lane] = from[lane];
  return lanes;
#endif
}

template <class T>
INLINE void store_some(T* to, Vector<T> lanes, i64 count) {
  if (count == PER_VECTOR<T>) return store(to, lanes);
#if defined(__AVX512BW__)
  _mm512_mask_storeu_epi32(to, _bzhi_u32(~0U, count * sizeof(T) / 4), bit_cast<__m512i>(lanes));
#else  // AVX2's masked store is very slow on AMD's processors
  for (int lane = 0; lane < PER_VECTOR<T>; ++lane)
    if (lane < count) to[lane] = lanes[lane];
#endif
}

// Into the second cache. The address may lie anywhere.
template <class T>
INLINE void prefetch(const T* near, i64 offset) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(near) + offset * sizeof(T)), 0, 2);
}

template <class V>
INLINE auto bits_of(V reals) {
  return bit_cast<Vector<BitsOf<Lane<V>>>>(reals);
}

template <class V>
INLINE V magnitude(V reals) {
  return bit_cast<V>(bits_of(reals) & ~bits_of(-V{}));
}

template <class Real>
constexpr int MANTISSA_BITS = std::numeric_limits<Real>::digits - 1;

// To the nearest integer, or the even one of two.
template <class V>
INLINE V nearest(V reals) {
  constexpr auto ALL_WHOLE_FROM = static_cast<Lane<V>>(u64{1} << MANTISSA_BITS<Lane<V>>);
  const V size = magnitude(reals), rounded = (size + ALL_WHOLE_FROM) - ALL_WHOLE_FROM;
  return size < ALL_WHOLE_FROM ? bit_cast<V>(bits_of(rounded) | (bits_of(reals) ^ bits_of(size))) : reals;
}

// But for the sign of a zero.
template <class V>
INLINE V ceiling(V reals) {
  const V rounded = nearest(reals);
  return rounded < reals ? rounded + 1 : rounded;
}

// Takes runs of lanes from two vectors in turn, and gives one half of the result.
template <int Run, int Half>
struct ZipRuns {
  static constexpr int source(int lane, int lanes) {
    const int place = Half * lanes + lane, run = place / Run;
    return run % 2 * lanes + run / 2 * Run + place % Run;
  }
};

// Undoes that, and gives one of the two vectors.
template <int Run, int Which>
struct UnzipRuns {
  static constexpr int source(int lane, int /*lanes*/) { return (lane / Run * 2 + Which) * Run + lane % Run; }
};

// Afterwards the vectors, laid end to end, hold a run from each of them in turn.
template <int Run, int Ways = 1, class V, int Count>
INLINE void zip(V (&vectors)[Count]) {
  if constexpr (Ways < Count) {
    V zipped[Count];
    for (i64 each = 0; each < Count / 2; ++each) {
      zipped[2 * each] = shuffle<ZipRuns<Run, 0>>(vectors[each], vectors[each + Count / 2]);
      zipped[2 * each + 1] = shuffle<ZipRuns<Run, 1>>(vectors[each], vectors[each + Count / 2]);
    }
    zip<Run, 2 * Ways>(zipped);
    for (int each = 0; each < Count; ++each) vectors[each] = zipped[each];
  }
}

template <int Run, int Ways = 1, class V, int Count>
INLINE void unzip(V (&vectors)[Count]) {
  if constexpr (Ways < Count) {
    V apart[Count];
    for (i64 each = 0; each < Count / 2; ++each) {
      apart[each] = shuffle<UnzipRuns<Run, 0>>(vectors[2 * each], vectors[2 * each + 1]);
      apart[each + Count / 2] = shuffle<UnzipRuns<Run, 1>>(vectors[2 * each], vectors[2 * each + 1]);
    }
    unzip<Run, 2 * Ways>(apart);
    for (int each = 0; each < Count; ++each) vectors[each] = apart[each];
  }
}

}  // namespace gpress::TARGET::cuszi
