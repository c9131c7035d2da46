// A word of mapped host memory that GPU code can set, so that the host learns of a print or a fault
// without a copy or a wait.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

#include "runtime/memory/allocation.h"

namespace taichi_like::runtime {

class CudaStream;

class Doorbell {
 public:
  explicit Doorbell(std::shared_ptr<CudaStream> stream);
  ~Doorbell();
  Doorbell(const Doorbell&) = delete;
  Doorbell& operator=(const Doorbell&) = delete;

  // The word's address in GPU code.
  Address address() const { return address_; }
  // Up to date after the stream is synchronised, and often sooner.
  bool has_rung() const { return std::atomic_ref(*word_).load(std::memory_order_relaxed) != 0; }
  // The stream must be idle.
  void reset() { std::atomic_ref(*word_).store(0, std::memory_order_relaxed); }

 private:
  std::shared_ptr<CudaStream> stream_;
  std::uint64_t* word_ = nullptr;
  Address address_ = 0;
};

}  // namespace taichi_like::runtime
