// Lets Ctrl-C stop a long kernel on the CPU. Signals belong to the process, and so does this.
#pragma once

#include <atomic>
#include <chrono>
#include <exception>

namespace taichi_like::detail {

// The loop stopped part of the way, and no later task of its kernel ran.
class Interrupted : public std::exception {
 public:
  const char* what() const noexcept override { return "the kernel was interrupted"; }
};

// The check runs on the launching thread while workers run, so it must launch nothing.
using InterruptionCheck = bool (*)() noexcept;
void set_interruption_check(InterruptionCheck check);

// Follows one loop.
class InterruptionWatch {
 public:
  void start() { last_ = std::chrono::steady_clock::now(); }
  // From the launching thread, between pieces of its work. It asks a few times a second.
  void poll();
  // From any thread.
  bool has_fired() const { return fired_.load(std::memory_order_relaxed); }

 private:
  std::chrono::steady_clock::time_point last_;
  std::atomic<bool> fired_ = false;
};

}  // namespace taichi_like::detail
