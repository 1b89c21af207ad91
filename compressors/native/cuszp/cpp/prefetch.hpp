// Fetches a later sheet while this one is worked on.
#pragma once
#include <algorithm>

#include "codec.hpp"

namespace gpress::TARGET::cuszp {

// A sheet's rows are too short and too many for the processor to foresee. And a core waits once a dozen lines
// are on their way, so the stages of a sheet's work each ask for a few, in about STEPS steps together.
class Prefetcher {
 public:
  Prefetcher() = default;
  Prefetcher(const void* first_row, u64 pitch, int rows, u64 row_bytes)
      : row_(reinterpret_cast<std::uintptr_t>(first_row)), pitch_(pitch), row_bytes_(row_bytes), rows_(rows) {}

  INLINE void step() {
    for (int count = std::min(rows_, rows_per_step_); count > 0; --count, --rows_, row_ += pitch_) {
      // A line that the row only ends in is the one that its neighbour starts in.
      for (u64 at = LINE_BYTES - 1; at < row_bytes_ + LINE_BYTES - 1; at += LINE_BYTES)
        __builtin_prefetch(reinterpret_cast<const void*>(row_ + at), 0, 2);  // NOLINT(performance-no-int-to-ptr)
    }
  }

 private:
  static constexpr int STEPS = 16, LINE_BYTES = 64;
  std::uintptr_t row_ = 0;  // not a pointer, since it runs past the array
  u64 pitch_ = 0, row_bytes_ = 0;
  int rows_ = 0, rows_per_step_ = divide_up(rows_, STEPS);
};

}  // namespace gpress::TARGET::cuszp
