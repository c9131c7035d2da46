// Further streams, whose launches may overlap with each other's. Each starts after what our main
// stream has queued, and whatever the main stream does next waits for them all. So copies, frees
// and waits need not know of them.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <set>

#include "runtime/cuda/driver.h"

namespace taichi_like::runtime {

class CudaStream;

class SideStream {
 public:
  explicit SideStream(std::shared_ptr<CudaStream> main);
  ~SideStream();
  SideStream(const SideStream&) = delete;
  SideStream& operator=(const SideStream&) = delete;

  cuda::Handle handle() const { return handle_; }
  // Makes its later work wait for everything that is now queued in `other`.
  void follow(const SideStream& other);

 private:
  std::shared_ptr<CudaStream> main_;
  cuda::Handle handle_ = nullptr;
};

// The side streams that have work which the main stream has not yet waited for. Thread-safe.
class BusySides {
 public:
  explicit BusySides(CudaStream& owner) : owner_(owner) {}

  // Runs `queue`, which adds to `side`, after the work of `main`.
  template <typename Queue>
  void fork(cuda::Handle main, cuda::Handle side, const Queue& queue) {
    const std::scoped_lock lock(mutex_);
    order_or_throw(main, side);
    busy_.insert(side);
    has_any_ = true;
    queue();
  }
  // Makes `main` wait for all of them.
  void join(cuda::Handle main) noexcept {
    if (has_any_.load(std::memory_order_acquire)) join_all(main);
  }
  // Makes the later work of `second` wait for what `first` has queued.
  void chain(cuda::Handle first, cuda::Handle second);
  // Destroys our driver event.
  void close() noexcept;

 private:
  void join_all(cuda::Handle main) noexcept;
  void order_or_throw(cuda::Handle first, cuda::Handle second);

  CudaStream& owner_;
  std::atomic<bool> has_any_ = false;
  std::mutex mutex_;  // guards the members below
  cuda::Handle event_ = nullptr;
  std::set<cuda::Handle> busy_;
};

}  // namespace taichi_like::runtime
