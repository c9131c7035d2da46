// Helpers for surviving fork(), whose child inherits memory and held locks, but only one thread.
#pragma once

#include <cstdint>
#include <mutex>

namespace taichi_like::runtime {

// A number that is higher in a forked child than it was in its parent. Costs one load.
std::uint32_t fork_generation();

// A hash that identifies a process among those forked from one ancestor. It is the same in every
// run that forks in the same order, and zero in the ancestor itself.
std::uint64_t fork_identity();

// A process-wide mutex for short updates that a forked child must see as complete: fork() waits
// until it is free. Its holder must not block, call the driver or run user code.
std::mutex& bookkeeping_mutex();

// A recursive mutex that is unlocked in a forked child, whoever held it in the parent.
class ForkSafeMutex {
 public:
  ForkSafeMutex();
  ~ForkSafeMutex();
  ForkSafeMutex(const ForkSafeMutex&) = delete;
  ForkSafeMutex& operator=(const ForkSafeMutex&) = delete;

  void lock() { mutex_.lock(); }
  bool try_lock() { return mutex_.try_lock(); }
  void unlock() { mutex_.unlock(); }

 private:
  std::recursive_mutex mutex_;
};

}  // namespace taichi_like::runtime
