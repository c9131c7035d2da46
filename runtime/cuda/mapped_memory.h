// Pinned host memory that GPU code can write.
#pragma once

#include <cstddef>
#include <memory>

#include "runtime/memory/allocation.h"

namespace taichi_like::runtime {

class CudaStream;

class MappedMemory {
 public:
  MappedMemory(std::shared_ptr<CudaStream> stream, std::size_t bytes);
  ~MappedMemory();
  MappedMemory(const MappedMemory&) = delete;
  MappedMemory& operator=(const MappedMemory&) = delete;

  void* data() const { return data_; }
  // Its address in GPU code.
  Address address() const { return address_; }

 private:
  std::shared_ptr<CudaStream> stream_;
  void* data_ = nullptr;
  Address address_ = 0;
};

}  // namespace taichi_like::runtime
