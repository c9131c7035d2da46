#include "taichi_like/core/context.h"

#include <algorithm>
#include <cstdio>
#include <mutex>
#include <utility>

#include "taichi_like/core/graph/fuser.h"
#include "taichi_like/core/launch/executor.h"

namespace taichi_like::detail {
namespace {

constexpr std::size_t kSmallestScratch = 4096;

void write_to(std::FILE* file, std::string_view text) {
  std::fwrite(text.data(), 1, text.size(), file);
  std::fflush(file);
}

}  // namespace

Context::Context(const Settings& settings, Callbacks callbacks, const Options& options)
    : callbacks_(std::move(callbacks)) {
  const ResolvedSettings resolved = resolve_settings(settings, options);
  settings_ = resolved.settings;
  random_counter_ = abi::random_key(static_cast<std::uint64_t>(settings_.random_seed));
  open_device(resolved);
  settings_.arch = device_->arch();
}

Context::~Context() { close(); }

void Context::open_device(const ResolvedSettings& resolved) {
  const runtime::DeviceOptions options{
      .memory = {settings_.memory_pool, settings_.device_memory_fraction,
                 settings_.device_memory_gb},
      .max_threads = settings_.cpu_max_num_threads,
      .device_id = settings_.device_id,
      .synchronous_launches = settings_.debug || settings_.check_finite,
      .batch_launches = settings_.batch_launches,
      .warn = [this](std::string_view message) { warn(message); },
      .collect_garbage = [this] { make_room(); }};
  const auto fall_back_because = [&](const std::string& reason) {
    if (!settings_.enable_fallback) throw ArchUnavailableError(reason);
    fallback_reason_ += fallback_reason_.empty() ? reason : ", and " + reason;
  };

  if (!resolved.missing_backend.empty()) {
    fall_back_because("there is no " + resolved.missing_backend + " back end");
  }
  if (settings_.arch == Arch::kCuda) {
    try {
      auto gpu = std::make_unique<runtime::CudaDevice>(options);
      cuda_ = gpu.get();
      device_ = std::move(gpu);
    } catch (const ArchUnavailableError& error) {
      if (!resolved.cpu_was_listed)
        fall_back_because(std::string("CUDA is not usable: ") + error.what());
    }
  }
  if (!device_) {
    auto host = std::make_unique<runtime::CpuDevice>(options);
    cpu_ = host.get();
    device_ = std::move(host);
  }
  if (!fallback_reason_.empty()) {
    warn((cuda_ ? "running on CUDA because " : "running on the CPU because ") + fallback_reason_);
  }
}

void Context::set_switch(bool Settings::* option, bool value) {
  const std::scoped_lock lock(launch_mutex_);
  settings_.*option = value;
  if (cuda_ != nullptr) cuda_->set_synchronous_launches(settings_.debug || settings_.check_finite);
}

runtime::Address Context::scratch(std::size_t bytes) {
  if (!scratch_ || scratch_->size() < bytes) {
    scratch_.reset();
    scratch_ = device_->allocate(std::max(bytes, kSmallestScratch), "scratch memory of kernels");
  }
  return scratch_->address();
}

void Context::track_spare(const std::shared_ptr<SpareMemory>& holder) {
  if (spare_.size() == spare_.capacity())
    std::erase_if(spare_, [](const auto& known) { return known.expired(); });
  spare_.push_back(holder);
}

void Context::release_spare() {
  if (executor_) executor_->release_spare();
  if (fuser_) fuser_->release_spare();
  // Shrinking a holder allocates. Take the list, so that a shortage meanwhile cannot re-enter it.
  const auto holders = std::exchange(spare_, {});
  const auto put_back = [&] { spare_.insert(spare_.end(), holders.begin(), holders.end()); };
  try {
    for (const auto& holder : holders) {
      if (const auto live = holder.lock()) live->release_spare();
    }
  } catch (...) {
    put_back();
    throw;
  }
  put_back();
}

void Context::make_room() {
  if (callbacks_.collect_garbage) callbacks_.collect_garbage();
  // Do not block: the caller may hold a lock that a launching thread is waiting for.
  if (const std::unique_lock lock(launch_mutex_, std::try_to_lock); lock && is_open())
    release_spare();
}

MemoryStats Context::memory_stats() {
  MemoryStats stats = device_->memory_stats();
  if (const std::unique_lock lock(launch_mutex_, std::try_to_lock); lock && executor_) {
    const std::size_t spare = executor_->spare_bytes();
    stats.cached_bytes += spare;
    stats.reserved_bytes += spare;
    stats.peak_reserved_bytes = std::max(stats.peak_reserved_bytes, stats.reserved_bytes);
    const std::size_t shadows = std::min(fuser_ ? fuser_->spare_bytes() : 0, stats.in_use_bytes);
    stats.in_use_bytes -= shadows;
    stats.cached_bytes += shadows;
  }
  return stats;
}

void Context::empty_cache() {
  if (const std::scoped_lock lock(launch_mutex_); is_open()) release_spare();
  device_->empty_cache();
}

void Context::synchronize() {
  if (cuda_ == nullptr) return;
  device_->synchronize();
  const std::scoped_lock lock(launch_mutex_);
  deliver_reports();
}

void Context::deliver_reports() {
  if (cuda_ == nullptr) return;
  // Do not block: the caller may hold the GIL. A launching thread delivers the reports itself.
  std::unique_lock lock(launch_mutex_, std::try_to_lock);
  if (!lock || !executor_) return;
  Transcript transcript;
  executor_->collect(transcript);
  lock.unlock();
  deliver(transcript);
}

void Context::deliver(const Transcript& transcript) const {
  if (!transcript.output.empty()) write_output(transcript.output);
  if (!transcript.failure.empty()) throw KernelFailure(transcript.failure);
}

void Context::deliver_last_reports() noexcept {
  const std::scoped_lock lock(launch_mutex_);
  if (!executor_ || !executor_->has_log()) return;
  try {
    try {
      synchronize();
    } catch (const KernelFailure& failure) {
      warn(failure.what());
    }
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the GPU or the output is gone
  }
}

void Context::write_output(std::string_view text) const {
  if (callbacks_.write_output) {
    callbacks_.write_output(text);
  } else {
    write_to(stdout, text);
  }
}

void Context::warn(std::string_view message) const {
  if (callbacks_.warn) {
    callbacks_.warn(message);
  } else {
    write_to(stderr, "[taichi_like] " + std::string(message) + "\n");
  }
}

void Context::close() noexcept {
  const std::scoped_lock lock(launch_mutex_);
  if (!open_.exchange(false)) return;
  deliver_last_reports();
  differentiators_.clear();
  is_differentiating_ = false;
  scratch_.reset();
  fuser_.reset();
  executor_.reset();
  device_->close();
}

void Context::throw_closed() {
  throw ContextClosedError(
      "this field, ndarray or kernel belongs to a context that has ended; ti.reset() and ti.init() "
      "end the previous one, so create it again");
}

}  // namespace taichi_like::detail
