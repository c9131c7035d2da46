#include "runtime/device.h"

#include <utility>

#include "runtime/memory/memory_pool.h"

namespace taichi_like::runtime {

Device::~Device() { Device::close(); }

void Device::open(DeviceInfo probe, const PoolChoice& choice, std::unique_ptr<MemorySource> source,
                  const DeviceOptions& options) {
  info_ = std::move(probe);
  info_.pool = choice.kind;
  info_.pool_reason = choice.reason;
  info_.cap_bytes = choice.cap_bytes;
  pool_ = std::make_shared<MemoryPool>(std::move(source), choice, options.collect_garbage);
  if (options.warn) {
    for (const std::string& warning : choice.warnings) options.warn(warning);
  }
}

std::shared_ptr<Allocation> Device::allocate(std::size_t bytes, std::string origin) {
  auto allocation = pool_->allocate(bytes, std::move(origin));
  if (!MemoryPool::is_zeroed(*allocation)) fill_zero(allocation->address(), bytes);
  return allocation;
}

std::shared_ptr<Allocation> Device::allocate_uninitialized(std::size_t bytes, std::string origin) {
  return pool_->allocate(bytes, std::move(origin));
}

MemoryStats Device::memory_stats() const { return pool_->stats(); }

void Device::empty_cache() { pool_->empty_cache(); }

void Device::close() noexcept {
  if (pool_) pool_->stop_caching();
}

}  // namespace taichi_like::runtime
