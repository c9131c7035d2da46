#include "runtime/cpu/cpu_device.h"

#include <algorithm>
#include <cstring>

#include "runtime/cpu/host_memory.h"
#include "runtime/cpu/host_resources.h"
#include "runtime/memory/pool_choice.h"

namespace taichi_like::runtime {
namespace {

int thread_count(int max_threads) {
  return max_threads > 0 ? std::min(max_threads, usable_cpus()) : usable_cpus();
}

// An empty array's pointer may be null, which memcpy does not allow.
void copy_bytes(void* target, const void* source, std::size_t bytes) {
  if (bytes > 0) std::memcpy(target, source, bytes);
}

}  // namespace

CpuDevice::CpuDevice(const DeviceOptions& options) : threads_(thread_count(options.max_threads)) {
  const std::size_t total = total_host_bytes();
  const DeviceInfo probe{.arch = Arch::kCpu,
                         .name = cpu_name(),
                         .total_bytes = total,
                         .free_bytes = std::min(free_host_bytes(), total),
                         .cpu_threads = threads_.size()};
  open(probe, choose_pool(probe, options.memory), make_host_memory(), options);
}

void CpuDevice::copy_to_host(void* target, Address source, std::size_t bytes) {
  copy_bytes(target, host_pointer(source), bytes);
}

void CpuDevice::copy_from_host(Address target, const void* source, std::size_t bytes) {
  copy_bytes(host_pointer(target), source, bytes);
}

void CpuDevice::copy(Address target, Address source, std::size_t bytes) {
  copy_bytes(host_pointer(target), host_pointer(source), bytes);
}

void CpuDevice::fill_zero(Address target, std::size_t bytes) {
  if (bytes > 0) std::memset(host_pointer(target), 0, bytes);
}

void CpuDevice::close() noexcept {
  threads_.stop();
  Device::close();
}

}  // namespace taichi_like::runtime
