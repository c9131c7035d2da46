// Our stream on a GPU. Once a GPU is chosen, every driver call goes through it.
#pragma once

#include <atomic>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>

#include "runtime/cuda/driver.h"
#include "runtime/cuda/launch_history.h"
#include "runtime/cuda/launch_queue.h"
#include "runtime/cuda/other_streams.h"
#include "runtime/cuda/side_streams.h"
#include "runtime/cuda/thread_stacks.h"
#include "runtime/launch_abi.h"

namespace taichi_like::runtime {

// Throws the DeviceLostError that tells a forked child to use spawn.
[[noreturn]] void throw_forked_child();

struct LaunchOptions {
  std::string_view kernel_name;  // for fault reports
  const SideStream* side = nullptr;
  // It may wait in the LaunchQueue. Its function must have run before, so that the driver will not
  // refuse it, and its memory must come from our device.
  bool may_queue = false;
  const LaunchNote* note = nullptr;
};

// A reference to a GPU's primary context, and our stream in it. Everything that holds a driver
// object shares this, so the context outlives them all. Usable from any thread.
class CudaStream {
 public:
  // Keeps the context current on this thread, for another library's calls. Throws as `call` does.
  class Current {
   public:
    explicit Current(CudaStream& stream) : stream_(stream) {
      stream_.check(stream_.driver_.context_push.symbol, stream_.enter(pushed_));
    }
    ~Current() { stream_.leave(pushed_, cuda::kSuccess); }
    Current(const Current&) = delete;
    Current& operator=(const Current&) = delete;

   private:
    CudaStream& stream_;
    bool pushed_ = false;
  };

  // `device` is a CUdevice of an initialised driver.
  CudaStream(cuda::Driver driver, int device);
  ~CudaStream();
  CudaStream(const CudaStream&) = delete;
  CudaStream& operator=(const CudaStream&) = delete;

  const cuda::Driver& driver() const { return driver_; }
  int device() const { return device_; }
  cuda::Handle context() const { return context_; }
  // The stream, once it has all our earlier work, and has been told to wait for the side streams.
  cuda::Handle handle() noexcept {
    batch_.flush();
    return unflushed_handle();
  }
  // The same, without the launches that wait in batch().
  cuda::Handle unflushed_handle() noexcept {
    sides_.join(stream_);
    return stream_;
  }
  LaunchQueue& batch() { return batch_; }
  BusySides& sides() { return sides_; }
  OtherStreams& others() { return others_; }
  ThreadStacks& stacks() { return stacks_; }
  // Whether this process is a forked child of the one that made the stream.
  bool forked() const;

  // Calls the driver with our context current, and then restores the thread's own. After a GPU
  // fault, or in a forked child, it fails without calling. A fault is remembered for the next
  // check(), so destructors may ignore the result.
  template <typename... Parameters>
  cuda::Result attempt(const cuda::Function<Parameters...>& function,
                       std::type_identity_t<Parameters>... arguments) noexcept {
    bool pushed = false;
    const cuda::Result entered = enter(pushed);
    return leave(pushed, entered == cuda::kSuccess ? function.address(arguments...) : entered);
  }

  // The same, throwing on failure.
  template <typename... Parameters>
  void call(const cuda::Function<Parameters...>& function,
            std::type_identity_t<Parameters>... arguments) {
    check(function.symbol, attempt(function, arguments...));
  }

  // Queues a copy, a fill or a graph, in order with the linked streams.
  template <typename... Parameters>
  void queue(const cuda::Function<Parameters...>& function,
             std::type_identity_t<Parameters>... arguments) {
    others_.in_order([&] { call(function, arguments...); });
  }

  // Throws DeviceLostError, OutOfMemoryError or DeviceError unless `result` is success.
  void check(const char* symbol, cuda::Result result) const;
  // Makes the later work of `second` wait for what `first` has queued. Creates `event` if it is
  // null. A stream waits for the event's state at the time of the call, so one event can be reused.
  cuda::Result order(cuda::Handle& event, cuda::Handle first, cuda::Handle second) noexcept;
  cuda::Result attempt_launch(const KernelCall& call, cuda::Handle stream) noexcept;
  // Queues a call, and remembers it for fault reports.
  void launch(const KernelCall& call, const LaunchOptions& options);
  // Queues an executable graph, and remembers its kernels.
  void launch_graph(cuda::Handle graph, std::span<const std::string> kernel_names);
  // Waits for all queued work.
  void synchronize();

 private:
  void check_batch();
  cuda::Result enter(bool& pushed) noexcept;
  cuda::Result leave(bool pushed, cuda::Result result) noexcept;

  const cuda::Driver driver_;
  const int device_;
  const std::uint32_t generation_;
  cuda::Handle context_ = nullptr;
  cuda::Handle stream_ = nullptr;
  std::atomic<cuda::Result> fault_ = cuda::kSuccess;
  LaunchHistory history_;
  OtherStreams others_{*this};
  BusySides sides_{*this};
  ThreadStacks stacks_{*this};
  LaunchQueue batch_{*this};
};

}  // namespace taichi_like::runtime
