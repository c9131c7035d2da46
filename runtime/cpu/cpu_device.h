// The Device for the host's CPU and memory.
#pragma once

#include "runtime/cpu/thread_pool.h"
#include "runtime/device.h"

namespace taichi_like::runtime {

// Addresses are host pointers, and every operation is complete on return.
class CpuDevice final : public Device {
 public:
  explicit CpuDevice(const DeviceOptions& options = {});

  // The workers for parallel loops.
  ThreadPool& threads() { return threads_; }

  void copy_to_host(void* target, Address source, std::size_t bytes) override;
  void copy_from_host(Address target, const void* source, std::size_t bytes) override;
  void copy(Address target, Address source, std::size_t bytes) override;
  void fill_zero(Address target, std::size_t bytes) override;
  void synchronize() override {}
  void close() noexcept override;

 private:
  ThreadPool threads_;
};

}  // namespace taichi_like::runtime
