#include "taichi_like/api/context.h"

#include "taichi_like/api/errors.h"
#include "taichi_like/api/impl/library.h"
#include "taichi_like/core/context.h"
#include "taichi_like/core/kernel.h"

namespace taichi_like {

Context::Context(const Settings& settings)
    : state_(std::make_shared<detail::Context>(settings)),
      library_(detail::api::library_of(state_)) {}

const Settings& Context::settings() const { return state_->settings(); }

const DeviceInfo& Context::device_info() const { return state_->device().info(); }

MemoryStats Context::memory_stats() const { return state_->memory_stats(); }

void Context::sync() const {
  try {
    state_->synchronize();
  } catch (const detail::KernelFailure& failure) {
    throw AssertionError(failure.what());
  }
}

void Context::empty_cache() const { state_->empty_cache(); }

}  // namespace taichi_like
