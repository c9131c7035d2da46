// Orders our stream with those of other libraries that touch the same memory.
#pragma once

#include <atomic>
#include <mutex>
#include <set>

#include "runtime/cuda/driver.h"

namespace taichi_like::runtime {

class CudaStream;

// The legacy default stream, as 0 or 1, needs none of this: the driver orders ours with it.
// Usable from any thread.
class OtherStreams {
 public:
  explicit OtherStreams(CudaStream& ours) : ours_(ours) {}

  // Our later work waits for what `other` holds now.
  void follow(cuda::Handle other);
  // The later work of `other` waits for what ours holds now.
  void lead(cuda::Handle other);

  // Until each link is undone, our work runs as if it were queued in `other`, which must live.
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

  // Notes that any stream may use the allocation at this address.
  void lend(Address allocation);
  // Waits for the whole GPU, if this allocation was lent.
  void recall(Address allocation) noexcept;

  // Frees what the driver holds for us.
  void close() noexcept;

 private:
  std::unique_lock<std::mutex> lock();
  cuda::Result order(cuda::Handle first, cuda::Handle second) noexcept;
  void order_links(bool ours_first);

  CudaStream& ours_;
  std::atomic<bool> has_links_ = false;
  std::atomic<bool> has_lent_ = false;
  std::mutex mutex_;  // for all below
  cuda::Handle event_ = nullptr;
  std::multiset<cuda::Handle> links_;
  std::set<Address> lent_;
};

}  // namespace taichi_like::runtime
