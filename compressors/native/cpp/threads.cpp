#include "threads.hpp"

#include <algorithm>
#include <atomic>
#include <exception>
#include <thread>
#include <vector>

namespace gpress {

u32 threads_for(const Job& job, u64 values, u64 values_per_thread) {
  return std::max<u64>(std::min<u64>(job.threads, values / values_per_thread), 1);
}

u32 share_out(u64 items, u32 threads, const std::function<void(u64, u32)>& work) {
  std::atomic<u64> next{0};
  std::atomic_flag has_failed = ATOMIC_FLAG_INIT;
  std::exception_ptr failure;
  const auto take_items = [&](u32 thread) {  // a new thread inherits the rounding of this one
    try {
      for (u64 item = next++; item < items; item = next++) work(item, thread);
    } catch (...) {
      next = items;
      if (!has_failed.test_and_set()) failure = std::current_exception();
    }
  };

  std::vector<std::thread> others;
  for (u32 thread = 1; thread < std::min<u64>(threads, items); ++thread) {
    try {
      others.emplace_back(take_items, thread);
    } catch (const std::exception&) {
      break;  // the process is at its limit, so fewer threads do the work
    }
  }
  take_items(0);
  for (std::thread& other : others) other.join();
  if (failure) std::rethrow_exception(failure);
  return others.size() + 1;
}

u64 RunningTotal::add(u64 item, u64 size) {
  std::unique_lock lock(mutex_);
  advanced_.wait(lock, [&] { return items_ == item; });
  const u64 before = total_;
  total_ += size;
  ++items_;
  advanced_.notify_all();
  return before;
}

}  // namespace gpress
