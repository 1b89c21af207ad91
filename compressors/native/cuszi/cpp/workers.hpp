// Shares a job's work out among threads, each of which keeps its own buffers from one step to the next.
#pragma once
#include <vector>

#include "threads.hpp"

namespace gpress::TARGET::cuszi {

class Workers {
 public:
  Workers(const Job& job, Outcome& outcome) : job_(job), outcome_(outcome) {}

  u32 for_values(i64 values) const { return threads_for(job_, values, VALUES_PER_THREAD); }

  // Calls `work(item, thread)`. The items hold so many values together.
  template <class Work>
  void share(i64 items, i64 values, const Work& work) const {
    const auto call = [&work](u64 item, u32 thread) { work(static_cast<i64>(item), thread); };
    outcome_.threads = std::max(outcome_.threads, share_out(items, for_values(values), call));
  }

 private:
  static constexpr u64 VALUES_PER_THREAD = 1 << 17;  // these take a few times as long as starting one

  const Job& job_;
  Outcome& outcome_;
};

// Each is made by the thread that first needs it.
template <class T>
class PerThread {
 public:
  explicit PerThread(u32 threads) : all_(threads) {}

  T& operator[](u32 thread) {
    if (!all_[thread]) all_[thread].reset(new T);  // make_unique would fill its buffers with zeros
    return *all_[thread];
  }

 private:
  std::vector<std::unique_ptr<T>> all_;
};

}  // namespace gpress::TARGET::cuszi
