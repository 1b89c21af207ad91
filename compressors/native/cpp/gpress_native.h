/* The native codecs on a CPU: whole streams, as gpress's library and commands write them, and bare payloads.
 * Link with libgpress_native.so; `gpress where` prints the folders of both.
 *
 * The functions keep no state, so any number of threads may call them at once.
 */
#ifndef GPRESS_NATIVE_H
#define GPRESS_NATIVE_H

#include <stdint.h>

#define GPRESS_NATIVE_EXPORT __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

enum { /* methods: a codec with its mode or predictor */
  GPRESS_CUSZP_TILED, /* with no bound, this is mode `lossless` */
  GPRESS_CUSZP_FIXED,
  GPRESS_CUSZP_PLAIN,
  GPRESS_CUSZP_OUTLIER,
  GPRESS_CUSZI_SPLINE,
  GPRESS_CUSZI_LORENZO,
  GPRESS_CUSZI_AUTO
};
enum { GPRESS_SECOND_PASS = 1, GPRESS_KEEP_SIGN = 2 }; /* switches of cuszi */
enum { GPRESS_NO_BOUND, GPRESS_ABS_BOUND, GPRESS_PW_REL_BOUND };
enum { GPRESS_BEST_VECTORS, GPRESS_PORTABLE, GPRESS_AVX2, GPRESS_AVX512 }; /* instruction sets */
enum { GPRESS_NATIVE_OK, GPRESS_NATIVE_INVALID, GPRESS_NATIVE_DAMAGED, GPRESS_NATIVE_NO_MEMORY };

typedef struct {
  uint32_t method, switches;
  uint32_t value_bytes;  /* 4 for float, 8 for double */
  uint32_t rank;         /* up to 64 */
  const uint64_t* shape; /* in C order, with no length of zero */
  double bound;
  uint32_t bound_kind;
  uint32_t threads;         /* at most so many; a small array gets fewer */
  uint32_t instruction_set; /* they all give the same bytes */
} gpress_native_job;

typedef struct {
  int32_t status;
  uint32_t threads;    /* how many ran */
  const char* message; /* static text, unless the status is GPRESS_NATIVE_OK */
  uint64_t payload_bytes;
  uint64_t summary[3]; /* of cuszi's encoder: exact values, bundles, and whether it chose the spline */
} gpress_native_outcome;

/* A box of the array as cuszp folds it to three axes, and the tiles that hold it. Its edges cut no sheet. */
typedef struct {
  uint64_t start[3], length[3];
  const uint64_t* tiles;
  uint64_t tile_count;
} gpress_native_window;

typedef struct {
  uint32_t value_bytes, rank;
  uint64_t shape[64];        /* as it is stored, in C order */
  uint32_t is_fortran_order; /* the array that was compressed has this shape reversed */
  uint64_t bytes;            /* of the decoded array */
} gpress_stream_info;

/* --- Streams. These three need zlib's shared library when they run. */

/* Reads only the header. */
GPRESS_NATIVE_EXPORT gpress_native_outcome gpress_stream_describe(const void* stream, uint64_t stream_bytes,
                                                                  gpress_stream_info* info);

/* Verifies the checksums. `out` is aligned for its type, and has exactly the array's bytes. */
GPRESS_NATIVE_EXPORT gpress_native_outcome gpress_stream_decode(const void* stream, uint64_t stream_bytes,
                                                                uint32_t threads, void* out, uint64_t out_bytes);

/* Gives a stream of `payload_bytes`, which the caller frees with `free`. `fill_value` may be NULL. Otherwise it is
 * kept exactly. If `marks_missing` is not 0, no other value turns into it either. */
GPRESS_NATIVE_EXPORT gpress_native_outcome gpress_stream_encode(const gpress_native_job* job, const void* data,
                                                                const double* fill_value, uint32_t marks_missing,
                                                                void** stream);

/* --- Payloads */

/* The best that both this processor and this build have. */
GPRESS_NATIVE_EXPORT uint32_t gpress_native_instruction_set(void);

/* Gives as `payload_bytes` the most that the encoder can write, whatever the values. */
GPRESS_NATIVE_EXPORT gpress_native_outcome gpress_native_max_payload(const gpress_native_job* job);

/* `data` is aligned for its type. `payload` has room for gpress_native_max_payload, at any address. */
GPRESS_NATIVE_EXPORT gpress_native_outcome gpress_native_encode(const gpress_native_job* job, const void* data,
                                                                void* payload);

/* `window` is NULL for the whole array. A damaged payload gives an error or wrong values, and no more. */
GPRESS_NATIVE_EXPORT gpress_native_outcome gpress_native_decode(const gpress_native_job* job, const void* payload,
                                                                uint64_t payload_bytes,
                                                                const gpress_native_window* window, void* out);

#ifdef __cplusplus
}
#endif
#endif
