// The system's zlib, found at run time, so that building needs none of its headers.
#pragma once
#include <dlfcn.h>

#include <vector>

#include "codec.hpp"

namespace gpress::zlib {

template <class Function>
Function* find(const char* name) {
  static void* const library = dlopen("libz.so.1", RTLD_NOW);
  void* function = library ? dlsym(library, name) : nullptr;
  check_job(function != nullptr, "streams need libz.so.1, from zlib 1.2.11 or later");
  return reinterpret_cast<Function*>(function);
}

inline u32 checksum(const void* bytes, u64 count) {
  static auto* const crc32 = find<u64(u64, const void*, u64)>("crc32_z");
  return crc32(0, bytes, count);
}

inline std::vector<u8> deflate(const std::vector<u8>& raw) {
  constexpr int FASTEST = 1;
  u64 size = find<u64(u64)>("compressBound")(raw.size());
  std::vector<u8> packed(size);
  if (find<int(u8*, u64*, const u8*, u64, int)>("compress2")(packed.data(), &size, raw.data(), raw.size(), FASTEST))
    throw std::bad_alloc();
  packed.resize(size);
  return packed;
}

// Returns how many bytes it wrote.
inline u64 inflate(const u8* packed, u64 count, u8* raw, u64 room) {
  u64 used = count;
  const int status = find<int(u8*, u64*, const u8*, u64*)>("uncompress2")(raw, &room, packed, &used);
  check_stream(status == 0 && used == count, "a slab's exact values cannot be inflated");
  return room;
}

}  // namespace gpress::zlib
