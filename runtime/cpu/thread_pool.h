// A work-stealing thread pool that runs parallel loops with low latency.
#pragma once

#include <cstdint>
#include <memory>

namespace taichi_like::runtime {

// Threads start at the first loop that needs them, and again in a forked child.
class ThreadPool {
 public:
  // Runs units [begin, end) as `worker`, in [0, size()). It must not throw.
  using Body = void (*)(void* state, std::int64_t begin, std::int64_t end, int worker);
  // Called on the caller's thread several times a second while it waits for the last chunks. It
  // must not throw.
  using Waiting = void (*)(void* state);

  // `size` includes the calling thread.
  explicit ThreadPool(int size);
  ~ThreadPool();
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;

  int size() const { return size_; }

  // Runs `body` over [0, count) under FlushDenormals, with the caller as worker 0. Chunks start at
  // multiples of `grain` and are at least that long, so a loop of fewer than 2 * grain units runs
  // on the caller alone. Each worker starts on its own contiguous share, and then steals. Calls
  // must not overlap.
  void run(std::int64_t count, std::int64_t grain, Body body, void* state,
           Waiting waiting = nullptr);

  // Ends the threads. A later run() starts them again.
  void stop() noexcept;

 private:
  class Team;

  int size_;
  std::unique_ptr<Team> team_;
};

}  // namespace taichi_like::runtime
