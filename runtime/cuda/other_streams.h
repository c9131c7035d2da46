// Orders our stream with those of other libraries that touch the same memory.
#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <set>
#include <span>

#include "runtime/cuda/driver.h"

namespace taichi_like::runtime {

class CudaStream;

// Thread-safe. The legacy default stream (handle 0 or 1) is ignored, because the driver already
// orders ours with it.
class OtherStreams {
 public:
  explicit OtherStreams(CudaStream& ours) : ours_(ours) {}

  // Makes our later work wait for everything that is now queued in `other`.
  void follow(cuda::Handle other);
  // Makes the later work of `other` wait for everything that is now queued in ours.
  void lead(cuda::Handle other);

  // Orders our work as if it were queued in `other`, until a matching unlink(). `other` must stay
  // alive until then.
  void link(cuda::Handle other);
  void unlink(cuda::Handle other) noexcept;
  // Runs `queue`, which adds to our stream, in order with the linked ones.
  template <typename Queue>
  void in_order(const Queue& queue) {
    if (!has_links_.load(std::memory_order_acquire)) return queue();
    order_links(/*ours_first=*/false);
    queue();
    order_links(/*ours_first=*/true);
  }

  // Notes that another library may use the allocation, on any stream.
  void lend(const Allocation& allocation);
  // Whether another library could tell if a launch with these arguments were delayed.
  bool may_see(std::span<const abi::Word> arguments);
  // If lend() was called for this allocation, waits for the whole GPU.
  void recall(Address allocation) noexcept;

  // Destroys our driver event.
  void close() noexcept;

 private:
  std::unique_lock<std::mutex> lock();
  cuda::Result order(cuda::Handle first, cuda::Handle second) noexcept;
  void order_links(bool ours_first);

  CudaStream& ours_;
  std::atomic<bool> has_links_ = false;
  std::atomic<bool> has_lent_ = false;
  std::mutex mutex_;  // guards the members below
  cuda::Handle event_ = nullptr;
  std::multiset<cuda::Handle> links_;
  std::map<Address, std::size_t> lent_;  // the bytes of each allocation
};

}  // namespace taichi_like::runtime
