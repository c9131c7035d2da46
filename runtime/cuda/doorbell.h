// A word of mapped host memory that GPU code can set, so that the host learns of a print or a fault
// without a copy or a wait.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <utility>

#include "runtime/cuda/mapped_memory.h"

namespace taichi_like::runtime {

class Doorbell {
 public:
  explicit Doorbell(std::shared_ptr<CudaStream> stream)
      : memory_(std::move(stream), sizeof(std::uint64_t)) {
    reset();
  }

  // The word's address in GPU code.
  Address address() const { return memory_.address(); }
  // Up to date after the stream is synchronised, and often sooner.
  bool has_rung() const { return word().load(std::memory_order_relaxed) != 0; }
  // The stream must be idle.
  void reset() { word().store(0, std::memory_order_relaxed); }

 private:
  std::atomic_ref<std::uint64_t> word() const {
    return std::atomic_ref(*static_cast<std::uint64_t*>(memory_.data()));
  }

  MappedMemory memory_;
};

}  // namespace taichi_like::runtime
