// The compiler's vector types, as wide as the instruction set that this file is being compiled for.
#pragma once
#include <array>
#include <utility>

#include "codec.hpp"

namespace gpress::TARGET {

#if defined(__AVX512BW__)
constexpr int VECTOR_BYTES = 64;
#elif defined(__AVX2__)
constexpr int VECTOR_BYTES = 32;
#else
constexpr int VECTOR_BYTES = 16;
#endif

template <class T, int Bytes>
struct VectorOf {
  typedef T type __attribute__((vector_size(Bytes)));
};
template <class T, int Bytes = VECTOR_BYTES>
using Vector = typename VectorOf<T, Bytes>::type;

template <class T>
constexpr int PER_VECTOR = VECTOR_BYTES / sizeof(T);

template <class T>
INLINE Vector<T> load_vector(const T* from) {
  return load<Vector<T>>(from);
}

template <class Step, int... Index>
INLINE void unrolled(const Step& step, std::integer_sequence<int, Index...> /*indices*/) {
  (step(std::integral_constant<int, Index>{}), ...);
}

// Compilers keep an array in registers only if its indices are constants from the start.
template <int Count, class Step>
INLINE void unrolled(const Step& step) {
  unrolled(step, std::make_integer_sequence<int, Count>{});
}

template <class V>
INLINE V larger(V a, V b) {
  return a > b ? a : b;
}

template <class V>
INLINE V smaller(V a, V b) {
  return a < b ? a : b;
}

template <class Pattern, class V, int... Element>
INLINE auto shuffle(V a, V b, std::integer_sequence<int, Element...>) {
  return __builtin_shufflevector(a, b, Pattern::source(Element, sizeof...(Element))...);
}

// Each element of the result is element `Pattern::source(element, count)` of a and b, laid end to end.
template <class Pattern, class V>
INLINE V shuffle(V a, V b) {
  return shuffle<Pattern>(a, b, std::make_integer_sequence<int, sizeof(a) / sizeof(a[0])>{});
}

template <int Distance>
struct Partners {
  static constexpr int source(int element, int /*count*/) { return element ^ Distance; }
};

template <class V, class Combine, int Distance = sizeof(V) / sizeof(V{}[0]) / 2>
INLINE auto reduce_vector(V vector, Combine combine) {
  if constexpr (Distance == 0) return vector[0];
  else
    return reduce_vector<V, Combine, Distance / 2>(combine(vector, shuffle<Partners<Distance>>(vector, vector)),
                                                   combine);
}

// --- Blocks of 16 bytes, within which every instruction set shuffles fast.

constexpr int BLOCK_BYTES = 16;
template <class T>
constexpr int PER_BLOCK = BLOCK_BYTES / sizeof(T);

struct InOrder {
  static constexpr int source(int element, int /*count*/) { return element; }
};

// A vector whose blocks come from `address(0)`, `address(1)` and so on.
template <class T, int Bytes = VECTOR_BYTES, class Address>
INLINE Vector<T, Bytes> load_blocks(Address address, int first = 0) {
  if constexpr (Bytes == BLOCK_BYTES) {
    return load<Vector<T, Bytes>>(address(first));
  } else {
    const auto low = load_blocks<T, Bytes / 2>(address, first);
    const auto high = load_blocks<T, Bytes / 2>(address, first + Bytes / 2 / BLOCK_BYTES);
    return shuffle<InOrder>(low, high, std::make_integer_sequence<int, Bytes / sizeof(T)>{});
  }
}

template <class V>
INLINE void store_block(void* to, const V& vector, int block) {
  std::memcpy(to, reinterpret_cast<const char*>(&vector) + std::size_t{BLOCK_BYTES} * block, BLOCK_BYTES);
}

// Interleaves the first halves of two vectors' blocks, or the second.
template <int Side, int Half>
struct Zip {
  static constexpr int source(int element, int count) {
    return element / Side * Side + Half * Side / 2 + element % Side / 2 + element % 2 * count;
  }
};

// The same block of each vector makes a square.
template <class V, std::size_t Side>
INLINE void transpose_blocks(std::array<V, Side>& rows) {
  for (std::size_t round = 1; round < Side; round *= 2) {
    const std::array<V, Side> before = rows;
#pragma GCC unroll 8
    for (std::size_t pair = 0; pair < Side / 2; ++pair) {
      rows[2 * pair] = shuffle<Zip<Side, 0>>(before[pair], before[pair + Side / 2]);
      rows[2 * pair + 1] = shuffle<Zip<Side, 1>>(before[pair], before[pair + Side / 2]);
    }
  }
}

}  // namespace gpress::TARGET
