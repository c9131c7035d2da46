// Batches a stream's launches. While they come quickly, they wait here for some microseconds, and a
// thread hands them to the driver as graphs. Everything else that uses the stream flushes the queue
// first, so all work stays in order.
#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <thread>
#include <vector>

#include "runtime/cuda/graph_cache.h"

namespace taichi_like::runtime {

// What a LaunchCombiner knows about a launch. The queue only carries it.
struct LaunchNote {
  std::shared_ptr<const void> kernel;  // null if the launch cannot be combined
  std::vector<abi::Word> words;
  std::uint32_t call = 0;   // the position of this call among those of its launch
  std::uint32_t calls = 0;  // their number
  // It runs for longer than the thread takes to wake, so it is queued if another came just before.
  bool is_long = false;
  bool expects_more = false;  // it is queued even if none did
};

struct QueuedCall {
  GraphNode node;  // a grid of 0 is skipped
  LaunchNote note;
};

// Consecutive entries of the queue's ring.
struct QueuedCalls {
  std::span<QueuedCall> ring;
  std::uint64_t first = 0;
  std::size_t size = 0;

  QueuedCall& operator[](std::size_t k) const { return ring[(first + k) % ring.size()]; }
};

// Replaces queued calls by fewer that have the same effect. It is called on any thread, one at a
// time, and must not use the stream or wait for a thread that does.
class LaunchCombiner {
 public:
  // Returns how many of the first calls are now final. That may be 0 only with `may_wait`, to see
  // more calls first.
  virtual std::size_t combine(const QueuedCalls& calls, bool may_wait) = 0;

 protected:
  ~LaunchCombiner() = default;
};

struct BatchStats {
  std::uint64_t queued = 0;     // calls that went through the queue
  std::uint64_t submitted = 0;  // what was left of them after fusion
  std::uint64_t in_graphs = 0;  // those of these that reached the driver inside a graph
};

// Thread-safe.
class LaunchQueue {
 public:
  explicit LaunchQueue(CudaStream& owner) : owner_(owner), graphs_(owner) {}

  // Until this is called, nothing is queued.
  void open();
  // Flushes, ends the thread and destroys the driver's objects.
  void close() noexcept;
  // In a forked child, which has no thread to end.
  void abandon() noexcept;

  // Returns false if launches are too rare to queue. The queue is then empty, and the caller makes
  // the call itself.
  bool add(const KernelCall& call, const LaunchNote* note);
  // Whether add() is likely to queue a call. Asking counts towards a burst, as a call does.
  bool is_batching();
  bool is_empty() const { return head_.load(std::memory_order_acquire) == tail_.load(); }
  // Hands everything to the driver.
  void flush() noexcept;
  // The first failure of a queued call since the last time that this was asked.
  cuda::Result take_failure() {
    return failure_ == cuda::kSuccess ? cuda::kSuccess : failure_.exchange(cuda::kSuccess);
  }
  // Must precede unloading a module, whose functions' handles the driver may use again.
  void forget_graphs() noexcept;
  // Flushes first. Null removes the combiner.
  void set_combiner(LaunchCombiner* combiner) noexcept;
  BatchStats stats();

 private:
  using Clock = std::chrono::steady_clock;
  enum class State : std::uint8_t { kClosed, kAsleep, kWaking, kAwake };

  bool takes(const LaunchNote* note);
  void wake();
  void work();
  void serve();
  bool try_to_sleep();
  bool is_gpu_idle();

  std::unique_lock<std::mutex> lock_submitting() noexcept;
  void combine(bool may_wait);
  void submit(std::size_t multiple);
  void submit_all();
  void launch(GraphCache::Run run);
  void limit_lead(std::size_t calls);

  CudaStream& owner_;
  std::vector<QueuedCall> ring_;
  std::atomic<State> state_ = State::kClosed;
  std::atomic<cuda::Result> failure_ = cuda::kSuccess;
  std::unique_ptr<std::thread> thread_;
  std::atomic<bool> must_end_ = false;
  // Counts the calls since the last flush. Graphs start at multiples of their length, so a step
  // that is repeated is cut in the same places, whatever the timing.
  std::atomic<std::uint64_t> position_ = 0;

  // Guards `tail_` and the members below it, and falling asleep.
  alignas(64) std::mutex adding_;
  std::atomic<std::uint64_t> tail_ = 0;
  Clock::time_point burst_start_;
  std::uint64_t burst_calls_ = 0;
  std::uint64_t tail_at_waking_ = 0;
  bool was_waking_worthwhile_ = false;

  // Guards `head_` and the members below it.
  alignas(64) std::mutex submitting_;
  std::atomic<int> waiters_ = 0;
  std::atomic<std::uint64_t> head_ = 0;
  std::uint64_t combined_ = 0;  // the calls before this one are final
  LaunchCombiner* combiner_ = nullptr;
  GraphCache graphs_;
  std::array<cuda::Handle, 2> milestones_{};
  std::size_t calls_since_milestone_ = 0;
  BatchStats stats_;
};

}  // namespace taichi_like::runtime
