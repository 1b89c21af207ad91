// Holds its stream for a known time.
__device__ unsigned long long now() {
  unsigned long long nanoseconds;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(nanoseconds));
  return nanoseconds;
}

extern "C" __global__ void spin(unsigned long long nanoseconds) {
  for (const unsigned long long start = now(); now() - start <= nanoseconds;) {
  }
}
