// GPU memory for a library that hands it to other processes, as a CUDA-aware MPI does.
#pragma once

#include <cstddef>
#include <memory>

#include "runtime/memory/allocation.h"

namespace taichi_like::runtime {

class CudaDevice;
class CudaStream;

// A separate cuMemAlloc allocation, because CUDA IPC refuses pooled and managed memory. It does not
// count toward the memory cap, and may outlive its device.
class PlainBuffer {
 public:
  // Throws OutOfMemoryError or DeviceError.
  PlainBuffer(CudaDevice& device, std::size_t bytes);
  ~PlainBuffer();
  PlainBuffer(const PlainBuffer&) = delete;
  PlainBuffer& operator=(const PlainBuffer&) = delete;

  Address address() const { return address_; }
  std::size_t size() const { return size_; }

 private:
  std::shared_ptr<CudaStream> stream_;
  std::size_t size_;
  Address address_ = 0;
};

}  // namespace taichi_like::runtime
