// Work on a thread of its own that nobody waits for. A process runs one such job at a time, and
// cancels it before it forks or exits.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>

namespace taichi_like::detail {

class BackgroundJob {
 public:
  enum class State : std::uint8_t { kRunning, kDone, kFailed, kCancelled };

  // Returns null if another job is running.
  static std::unique_ptr<BackgroundJob> try_start(std::function<void()> work);
  // Cancels the job, and waits until it has stopped.
  ~BackgroundJob();
  BackgroundJob(const BackgroundJob&) = delete;
  BackgroundJob& operator=(const BackgroundJob&) = delete;

  State state() const { return state_; }

  // Cancels whichever job is running, and waits until it has stopped.
  static void cancel_any();
  // Whether the calling thread is a job's.
  static bool is_this_thread();
  // A job calls this between its steps. Throws if the job has been cancelled.
  static void leave_if_cancelled();

 private:
  BackgroundJob() = default;

  std::atomic<State> state_ = State::kRunning;
};

}  // namespace taichi_like::detail
