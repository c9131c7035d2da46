// The memory that the driver reserves for stacks. A launch raises it to the kernel's need for every
// thread that the GPU can hold, which can be gigabytes, and the driver never lowers it.
#pragma once

#include <cstddef>
#include <mutex>
#include <string>

#include "runtime/cuda/driver.h"

namespace taichi_like::runtime {

class CudaStream;

class ThreadStacks {
 public:
  explicit ThreadStacks(CudaStream& stream) : stream_(stream) {}

  // Notes the need of a function that may be launched.
  void admit(cuda::Handle function);
  // Gives back what our functions made the driver reserve.
  void release() noexcept;
  // A sentence on what a launch must reserve, or nothing if that is small.
  std::string describe(cuda::Handle function);

 private:
  std::size_t need_of(cuda::Handle function);

  CudaStream& stream_;
  std::mutex mutex_;
  std::size_t first_limit_ = 0;  // before our first large function
  std::size_t largest_need_ = 0;
};

}  // namespace taichi_like::runtime
