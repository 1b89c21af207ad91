/* Example: an error-bounded codec for the CPU. It rounds each value to a multiple of twice the bound, and
 * stores the step from the code before in as few bytes as it needs. An outlier is stored as it is. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "gpress_codec.h"

enum { OUTLIER = 0, MOST_BYTES_PER_VALUE = 5 };
static const double LARGEST_CODE = 1e9;

typedef struct {
  const gpress_job* job;
  uint64_t outliers; /* in the last payload */
} State;

static float dequantise(int64_t code, double bound) { return (float)((double)code * (2 * bound)); }

/* Seven bits to a byte, whose top bit says that more follow. */
static uint8_t* put_number(uint8_t* at, uint64_t number) {
  for (; number >= 128; number >>= 7U) *at++ = (uint8_t)(number | 128U);
  *at++ = (uint8_t)number;
  return at;
}

/* Returns NULL if the payload ends first. */
static const uint8_t* get_number(const uint8_t* at, const uint8_t* end, uint64_t* number) {
  *number = 0;
  for (unsigned shift = 0; at < end && shift < 7 * MOST_BYTES_PER_VALUE; shift += 7) {
    *number |= (uint64_t)(*at & 127U) << shift;
    if (*at++ < 128) return at;
  }
  return NULL;
}

const gpress_codec_info* gpress_info(void) {
  static const gpress_codec_info info = {
      GPRESS_INTERFACE_VERSION, "Example", GPRESS_ERROR_BOUNDED, GPRESS_CPU, GPRESS_FLOAT32, 1, 64, NULL};
  return &info;
}

uint64_t gpress_max_payload(const gpress_job* job) { return MOST_BYTES_PER_VALUE * job->count; }

int gpress_create(const gpress_job* job, void** state, char* message) {
  State* own = calloc(1, sizeof *own);
  if (!own) {
    snprintf(message, GPRESS_MESSAGE_BYTES, "out of memory");
    return GPRESS_FAILED;
  }
  own->job = job;
  *state = own;
  return GPRESS_OK;
}

void gpress_destroy(void* state) { free(state); }

int gpress_compress(void* state, const void* data, void* payload, uint64_t* size, void* stream,
                    char* message) {
  (void)stream, (void)message;
  State* own = state;
  const float* values = data;
  const double bound = own->job->abs_bound;
  uint8_t* at = payload;
  int64_t previous = 0;
  own->outliers = 0;
  for (uint64_t i = 0; i < own->job->count; ++i) {
    const double rounded = rint(values[i] / (2 * bound));
    const int64_t code = fabs(rounded) <= LARGEST_CODE ? (int64_t)rounded : 0;
    /* NaN, overflow and rounding can all miss the bound, so test what the decoder will give. */
    if (fabs((double)dequantise(code, bound) - values[i]) <= bound) {
      const int64_t step = code - previous;
      at = put_number(at, (uint64_t)(step > 0 ? 2 * step : 1 - 2 * step));
      previous = code;
    } else {
      *at++ = OUTLIER;
      memcpy(at, &values[i], sizeof(float));
      at += sizeof(float);
      ++own->outliers;
    }
  }
  *size = (uint64_t)(at - (uint8_t*)payload);
  return GPRESS_OK;
}

int gpress_decompress(void* state, const void* payload, uint64_t size, void* out, void* stream,
                      char* message) {
  (void)stream;
  const gpress_job* job = ((State*)state)->job;
  const uint8_t *at = payload, *end = at + size;
  float* values = out;
  int64_t code = 0;
  for (uint64_t i = 0, number = 0; i < job->count; ++i) {
    at = get_number(at, end, &number);
    if (!at || (number == OUTLIER && (size_t)(end - at) < sizeof(float))) {
      snprintf(message, GPRESS_MESSAGE_BYTES, "the payload ends early");
      return GPRESS_DAMAGED;
    }
    if (number == OUTLIER) {
      memcpy(&values[i], at, sizeof(float));
      at += sizeof(float);
    } else {
      code += number % 2 ? -(int64_t)(number / 2) : (int64_t)(number / 2);
      values[i] = dequantise(code, job->abs_bound);
    }
  }
  return GPRESS_OK;
}

int gpress_counters(void* state, gpress_counter* counters, int room) {
  (void)room;
  const State* own = state;
  counters[0] = (gpress_counter){"outlier_share", (double)own->outliers / (double)own->job->count};
  return 1;
}
