// Threads that live for one call, so that nothing is left behind for a fork to break.
#pragma once
#include <cfenv>
#include <condition_variable>
#include <functional>
#include <mutex>

#include "codec.hpp"

namespace gpress {

// Another library in the process may have changed the rounding, or made subnormal values zero.
class DefaultRounding {
 public:
  DefaultRounding() {
    std::fegetenv(&callers_);
    std::fesetenv(FE_DFL_ENV);
  }
  DefaultRounding(const DefaultRounding&) = delete;
  ~DefaultRounding() { std::fesetenv(&callers_); }

 private:
  std::fenv_t callers_{};
};

// How many of the job's threads are worth starting, if each must get so many values.
u32 threads_for(const Job& job, u64 values, u64 values_per_thread);

// Hands the items out in order, to threads that are numbered from 0. Returns how many threads ran.
// After an exception no further item starts, and it is thrown again here.
u32 share_out(u64 items, u32 threads, const std::function<void(u64 item, u32 thread)>& work);

// A single-pass prefix sum over the sizes of items, which lets each thread place what it has just encoded.
class RunningTotal {
 public:
  // Waits for all earlier items to be added, and returns their total. So none of them may throw.
  u64 add(u64 item, u64 size);
  u64 total() const { return total_; }

 private:
  std::mutex mutex_;
  std::condition_variable advanced_;
  u64 items_ = 0, total_ = 0;
};

}  // namespace gpress
