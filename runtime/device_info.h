// What a device reports about itself and its memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

namespace taichi_like {

// Where kernels run.
enum class Arch : std::uint8_t { kCpu, kCuda };

// Where a GPU's fields live. kAuto appears only in settings, kHost only in reports from the CPU.
enum class PoolKind : std::uint8_t { kAuto, kManaged, kDevice, kHost };

// The result of probing a device, and the memory pool chosen from it.
struct DeviceInfo {
  Arch arch = Arch::kCpu;
  std::string name;
  std::size_t total_bytes = 0;
  std::size_t free_bytes = 0;  // at the time of the probe

  PoolKind pool = PoolKind::kHost;
  std::string pool_reason;
  std::size_t cap_bytes = 0;

  int cpu_threads = 0;  // CPU only; the rest is CUDA only

  std::string driver_path;
  int driver_version = 0;  // 12040 is CUDA 12.4
  int ptx_version = 0;     // the newest that the driver accepts: 84 is PTX ISA 8.4
  int device_id = 0;
  int device_count = 0;
  std::string pci_bus_id;
  int compute_capability = 0;  // 90 is sm_90
  int multiprocessors = 0;
  int max_threads_per_multiprocessor = 0;
  int max_threads_per_block = 0;
  int max_shared_bytes_per_block = 0;
  bool unified_addressing = false;
  bool managed_memory = false;
  bool concurrent_managed_access = false;
  bool memory_advice = false;  // a trial of cuMemAdvise succeeded
  bool memory_pools = false;
  bool integrated = false;
  bool host_page_tables = false;
  int max_shared_bytes_on_request = 0;  // what a loop's shared arrays may take
};

// A context's use of memory.
struct MemoryStats {
  std::size_t in_use_bytes = 0;    // asked for by live allocations
  std::size_t cached_bytes = 0;    // freed, and kept for reuse
  std::size_t reserved_bytes = 0;  // taken from the system: in use, cached and padding
  std::size_t peak_in_use_bytes = 0;
  std::size_t peak_reserved_bytes = 0;
  std::size_t cap_bytes = 0;
  std::size_t live_allocations = 0;
};

// "cpu" or "cuda".
constexpr const char* name_of(Arch arch) { return arch == Arch::kCuda ? "cuda" : "cpu"; }

// "auto", "managed", "device" or "host".
constexpr const char* name_of(PoolKind pool) {
  switch (pool) {
    case PoolKind::kManaged:
      return "managed";
    case PoolKind::kDevice:
      return "device";
    case PoolKind::kHost:
      return "host";
    default:
      return "auto";
  }
}

}  // namespace taichi_like
