// Memory operations that CUDA C++ has no plain spelling for.
#pragma once
#include "warp.cuh"

// Values that move in one access, or in several of 16 bytes.
template <class T, int Count>
struct alignas(sizeof(T) * Count < 16 ? sizeof(T) * Count : 16) Vector {
  T at[Count];
};

template <int Count, class T>
DEVICE Vector<T, Count>& vector_at(T* address) {
  return *reinterpret_cast<Vector<T, Count>*>(address);
}

template <int Count, class T>
DEVICE const Vector<T, Count>& vector_at(const T* address) {
  return *reinterpret_cast<const Vector<T, Count>*>(address);
}

template <class Contents>
DEVICE Contents& shared_memory() {
  extern __shared__ Vector<u32, 4> dynamic_shared[];
  return *reinterpret_cast<Contents*>(dynamic_shared);
}

// Starts a copy from global to shared memory. Unless `wanted`, it reads nothing and writes zeros.
template <int Count, class T>
DEVICE void start_copy(T* shared, const T* global, bool wanted) {
#if __CUDA_ARCH__ >= 800
  constexpr int bytes = Count * sizeof(T);
  const u32 target = __cvta_generic_to_shared(shared);
  if constexpr (bytes == 16)  // only this size may bypass the L1 cache
    asm volatile("{ .reg .pred skip; setp.eq.u32 skip, %2, 0;"
                 "  cp.async.cg.shared.global [%0], [%1], 16, skip; }"
                 ::"r"(target), "l"(global), "r"(u32(wanted)) : "memory");
  else
    asm volatile("{ .reg .pred skip; setp.eq.u32 skip, %2, 0;"
                 "  cp.async.ca.shared.global [%0], [%1], %3, skip; }"
                 ::"r"(target), "l"(global), "r"(u32(wanted)), "n"(bytes) : "memory");
#else
  vector_at<Count>(shared) = wanted ? vector_at<Count>(global) : Vector<T, Count>{};
#endif
}

// The same for 16 bytes that are read only once. The L2 cache evicts them first, and so need not write back
// what earlier kernels left in it. `shared` must be an offset from what held_by_lane returned.
template <class T>
DEVICE void start_streaming_copy(T* shared, const T* global, bool wanted) {
#if __CUDA_ARCH__ >= 800
  u64 policy;
  asm("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(policy));
  asm volatile("{ .reg .pred skip; setp.eq.u32 skip, %2, 0;"
               "  cp.async.cg.shared.global.L2::cache_hint [%0], [%1], 16, skip, %3; }"
               ::"r"(u32(__cvta_generic_to_shared(shared))), "l"(global), "r"(u32(wanted)), "l"(policy)
               : "memory");
#else
  start_copy<16 / sizeof(T)>(shared, global, wanted);
#endif
}

// A lane's own address in shared memory, in a form that the compiler cannot take apart. If part of
//
// a streaming copy's target is in a uniform register, CUDA 13.0 assembles an illegal instruction for it.
template <class T>
DEVICE T* held_by_lane(T* shared) {
  return static_cast<T*>(__cvta_shared_to_generic(from_lane(u32(__cvta_generic_to_shared(shared)), lane())));
}

// Returns once every copy that this warp started can be read by all its lanes.
DEVICE void finish_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_all;" ::: "memory");
#endif
  __syncwarp();
}

// For output that this kernel never reads: the cache evicts it before the input.
template <int Count, class T>
DEVICE void store_streaming(T* address, const Vector<T, Count>& values) {
  if constexpr (sizeof(values) == 16)
    __stcs(reinterpret_cast<uint4*>(address), reinterpret_cast<const uint4&>(values));
  else __stcs(address, values.at[0]);
}

DEVICE void prefetch_to_l2(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

DEVICE void or_into_shared(u32 address, u32 bits) {
  asm volatile("red.shared.or.b32 [%0], %1;" ::"r"(address), "r"(bits) : "memory");
}

// A word that other blocks of the same launch poll for.
DEVICE void store_for_other_blocks(u32* address, u32 value) {
  asm volatile("st.relaxed.gpu.global.u32 [%0], %1;" ::"l"(address), "r"(value) : "memory");
}

DEVICE u32 load_from_other_blocks(const u32* address) {
  u32 value;
  asm volatile("ld.relaxed.gpu.global.u32 %0, [%1];" : "=r"(value) : "l"(address) : "memory");
  return value;
}

// A pointer that was read from memory would otherwise be used through slower, generic instructions.
template <class T>
DEVICE T* known_global(T* address) {
  __builtin_assume(__isGlobal(address));
  return address;
}
