// Example: an error-bounded codec for the GPU. This file is its interface to gpress.
#include <cstdio>
#include <cstdlib>

#include "gpress_codec.h"
#include "kernels.cuh"

namespace {

struct State {
  const gpress_job* job;
  u32 threads;
  u64* progress;         // on the device
  const uint64_t* size;  // of the last payload
};

u64 block_count(const gpress_job* job) { return (job->count + BLOCK_VALUES - 1) / BLOCK_VALUES; }
u32 grid(const State& own) { return u32((32 * block_count(own.job) + own.threads - 1) / own.threads); }

int outcome(cudaError_t status, char* message) {
  if (status == cudaSuccess) return GPRESS_OK;
  snprintf(message, GPRESS_MESSAGE_BYTES, "%s", cudaGetErrorString(status));
  return GPRESS_FAILED;
}

}  // namespace

const gpress_codec_info* gpress_info() {
  static const gpress_option options[] = {{"threads", "256"}, {nullptr, nullptr}};
  static const gpress_codec_info info = {
      GPRESS_INTERFACE_VERSION, "Example", GPRESS_ERROR_BOUNDED, GPRESS_GPU, GPRESS_FLOAT32, 1, 64, options};
  return &info;
}

uint64_t gpress_max_payload(const gpress_job* job) {
  return block_count(job) * (sizeof(Block) + BLOCK_VALUES * sizeof(float));
}

int gpress_create(const gpress_job* job, void** state, char* message) {
  const int threads = atoi(gpress_option_value(job, "threads"));
  if (threads < 32 || threads > 1024 || threads % 32 != 0) {
    snprintf(message, GPRESS_MESSAGE_BYTES, "threads must be a multiple of 32, up to 1024");
    return GPRESS_REFUSED;
  }
  u64* progress = nullptr;
  if (const cudaError_t status = cudaMalloc(&progress, sizeof(u64))) return outcome(status, message);
  *state = new State{job, u32(threads), progress, nullptr};
  cudaMemset(progress, 0, sizeof(u64));
  return outcome(cudaDeviceSynchronize(), message);
}

void gpress_destroy(void* state) {
  cudaFree(static_cast<State*>(state)->progress);
  delete static_cast<State*>(state);
}

int gpress_compress(void* state, const void* data, void* payload, uint64_t* size, void* stream,
                    char* message) {
  State& own = *static_cast<State*>(state);
  own.size = size;
  encode_blocks<<<grid(own), own.threads, 0, static_cast<cudaStream_t>(stream)>>>(
      static_cast<const float*>(data), own.job->count, own.job->abs_bound, static_cast<Block*>(payload),
      own.progress, reinterpret_cast<u64*>(size));
  return outcome(cudaGetLastError(), message);
}

int gpress_decompress(void* state, const void* payload, uint64_t, void* out, void* stream, char* message) {
  const State& own = *static_cast<State*>(state);
  decode_blocks<<<grid(own), own.threads, 0, static_cast<cudaStream_t>(stream)>>>(
      static_cast<const Block*>(payload), own.job->count, own.job->abs_bound, static_cast<float*>(out));
  return outcome(cudaGetLastError(), message);
}

int gpress_counters(void* state, gpress_counter* counters, int) {
  const State& own = *static_cast<State*>(state);
  const double table_bytes = sizeof(Block) * block_count(own.job);
  counters[0] = {"table_bytes", table_bytes};
  counters[1] = {"plane_bytes", *own.size - table_bytes};
  return 2;
}
