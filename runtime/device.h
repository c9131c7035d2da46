// The interface that every arch gives for allocating, copying and synchronising device memory.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "runtime/device_info.h"
#include "runtime/errors.h"
#include "runtime/memory/allocation.h"

namespace taichi_like::runtime {

class MemorySource;
struct PoolChoice;

// The user's memory settings, already validated.
struct MemoryRequest {
  PoolKind pool = PoolKind::kAuto;
  std::optional<double> fraction;   // of the device's total
  std::optional<double> gigabytes;  // of 2^30 bytes
};

// How to open a device.
struct DeviceOptions {
  MemoryRequest memory;
  int max_threads = 0;  // CPU; 0 takes all that the process may use
  int device_id = 0;    // CUDA
  // CUDA: wait after each launch, so that a fault names its kernel.
  bool synchronous_launches = false;
  bool batch_launches = true;                  // CUDA: see LaunchQueue
  std::function<void(std::string_view)> warn;  // used only while the device opens
  std::function<void()> collect_garbage;       // runs, with no lock held, when memory is short
};

// Operations take effect in the order of their calls, and may be called from any thread.
class Device {
 public:
  virtual ~Device();
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;

  Arch arch() const { return info_.arch; }
  // The device's properties, and the pool that was chosen for it.
  const DeviceInfo& info() const { return info_; }

  // Zeroed memory, with abi::kReadSlackBytes readable past its end. Throws OutOfMemoryError.
  std::shared_ptr<Allocation> allocate(std::size_t bytes, std::string origin);
  // The same, but with undefined contents.
  std::shared_ptr<Allocation> allocate_uninitialized(std::size_t bytes, std::string origin);

  // Waits for earlier work; `target` is complete on return.
  virtual void copy_to_host(void* target, Address source, std::size_t bytes) = 0;
  // `source` may be reused on return.
  virtual void copy_from_host(Address target, const void* source, std::size_t bytes) = 0;
  // Copies between ranges that do not overlap, without waiting.
  virtual void copy(Address target, Address source, std::size_t bytes) = 0;
  // Clears a range, without waiting.
  virtual void fill_zero(Address target, std::size_t bytes) = 0;
  // Makes sure that other libraries' later work can be ordered after all our earlier work. Call it
  // after a copy to or from memory that this device did not allocate.
  virtual void flush() {}
  // Waits for all earlier work. Throws DeviceLostError if some of it faulted.
  virtual void synchronize() = 0;

  // Memory in use and reserved, with peaks.
  MemoryStats memory_stats() const;
  // Gives all cached memory back to the system.
  void empty_cache();
  // Stops threads and releases cached memory. Live allocations stay valid until they are destroyed.
  virtual void close() noexcept;

 protected:
  Device() = default;
  // Completes construction, once the derived device has probed itself and chosen its pool.
  void open(DeviceInfo probe, const PoolChoice& choice, std::unique_ptr<MemorySource> source,
            const DeviceOptions& options);

 private:
  DeviceInfo info_;
  std::shared_ptr<MemoryPool> pool_;
};

}  // namespace taichi_like::runtime
