/* Decodes a stream of cuszp or cuszi to raw values, without Python.
 *
 *   cc decode.c -o decode -I"$(gpress where c-header)" -L"$(gpress where c-library)" -lgpress_native \
 *      -Wl,-rpath,"$(gpress where c-library)"
 *   ./decode field.gprs field.raw
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "gpress_native.h"

static void fail(const char* path, const char* reason) {
  fprintf(stderr, "%s: %s\n", path, reason);
  exit(1);
}

static void* read_file(const char* path, uint64_t* bytes) {
  FILE* file = fopen(path, "rb");
  const long size = file && !fseek(file, 0, SEEK_END) ? ftell(file) : -1;
  void* contents = size < 0 || fseek(file, 0, SEEK_SET) ? NULL : malloc(size + 1);
  if (!contents || fread(contents, 1, size, file) != (size_t)size) fail(path, "it cannot be read");
  fclose(file);
  *bytes = size;
  return contents;
}

int main(int count, char** paths) {
  if (count != 3) fail("usage", "decode STREAM RAW");
  uint64_t bytes = 0;
  void* stream = read_file(paths[1], &bytes);

  gpress_stream_info info;
  gpress_native_outcome outcome = gpress_stream_describe(stream, bytes, &info);
  if (outcome.status) fail(paths[1], outcome.message);
  void* values = malloc(info.bytes + 1);
  if (!values) fail(paths[1], "its array does not fit in memory");
  outcome = gpress_stream_decode(stream, bytes, 1, values, info.bytes);
  if (outcome.status) fail(paths[1], outcome.message);

  FILE* out = fopen(paths[2], "wb");
  if (!out || fwrite(values, 1, info.bytes, out) != info.bytes || fclose(out)) fail(paths[2], "it cannot be written");
  printf("float%" PRIu32, 8 * info.value_bytes);
  for (uint32_t axis = 0; axis < info.rank; ++axis) printf("%s%" PRIu64, axis ? "x" : " ", info.shape[axis]);
  puts(info.is_fortran_order ? ", transposed" : "");
  free(values);
  free(stream);
  return 0;
}
