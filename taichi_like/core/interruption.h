// Lets Ctrl-C stop a long kernel on the CPU. The check is global to the process, as signals are.
#pragma once

#include <atomic>
#include <chrono>
#include <exception>

namespace taichi_like::detail {

// Thrown when a loop was stopped part-way. No later task of its kernel has run.
class Interrupted : public std::exception {
 public:
  const char* what() const noexcept override { return "the kernel was interrupted"; }
};

// The check runs on the launching thread while workers run, so it must launch nothing.
using InterruptionCheck = bool (*)() noexcept;
void set_interruption_check(InterruptionCheck check);

// Polls for Ctrl-C during one loop.
class InterruptionWatch {
 public:
  void start() { last_ = std::chrono::steady_clock::now(); }
  // Called on the launching thread, between pieces of work. Runs the check a few times a second.
  void poll();
  // Safe from any thread.
  bool has_fired() const { return fired_.load(std::memory_order_relaxed); }

 private:
  std::chrono::steady_clock::time_point last_;
  std::atomic<bool> fired_ = false;
};

}  // namespace taichi_like::detail
