#include "runtime/cuda/gpu_memory.h"

#include <algorithm>
#include <atomic>
#include <utility>

namespace taichi_like::runtime {
namespace {

// Allocates with cuMemAlloc and cuMemFree. It is also the base of the other two sources.
class PlainMemory : public MemorySource {
 public:
  PlainMemory(std::shared_ptr<CudaStream> stream, const PoolChoice& choice)
      : stream_(std::move(stream)), driver_(stream_->driver()), headroom_(choice.headroom_bytes) {}

  std::optional<Block> acquire(std::size_t bytes) final {
    if (!has_room(bytes)) return std::nullopt;
    const Address address = allocate(bytes);
    if (address == 0) return std::nullopt;
    acquired_bytes_ += bytes;
    return Block{address, bytes};
  }

  void release(const Block& block) noexcept final {
    deallocate(block.address);
    acquired_bytes_ -= block.bytes;
  }

  void recall(const Block& block) noexcept final { stream_->others().recall(block.address); }

  void trim() override { stream_->synchronize(); }

  std::size_t free_bytes() final {
    std::size_t free = 0;
    std::size_t total = 0;
    stream_->call(driver_.memory_info, &free, &total);
    return free;
  }

 protected:
  // Leaves other libraries the headroom, or only as much as we hold if that is less, so that a
  // small job still fits on a crowded card.
  virtual bool has_room(std::size_t bytes) {
    return bytes + std::min(headroom_, acquired_bytes_ + bytes) <= free_bytes();
  }

  // Returns 0 if the GPU is full.
  virtual Address allocate(std::size_t bytes) { return allocate_with(driver_.allocate, bytes); }

  virtual void deallocate(Address address) noexcept {
    stream_->attempt(driver_.stream_synchronize, stream_->handle());  // queued work may use it
    stream_->attempt(driver_.free, address);
  }

  template <typename Function, typename... Arguments>
  Address allocate_with(const Function& function, Arguments... arguments) {
    Address address = 0;
    const cuda::Result result = stream_->attempt(function, &address, arguments...);
    if (result == cuda::kOutOfMemory) return 0;
    stream_->check(function.symbol, result);
    return address;
  }

  const std::shared_ptr<CudaStream> stream_;
  const cuda::Driver& driver_;

 private:
  const std::size_t headroom_;
  std::atomic<std::size_t> acquired_bytes_ = 0;
};

// Frees without waiting. The driver pool's release threshold stays 0, so whatever our own cache
// releases goes back to the system at the next synchronisation.
class StreamOrderedMemory final : public PlainMemory {
 public:
  StreamOrderedMemory(std::shared_ptr<CudaStream> stream, const PoolChoice& choice,
                      cuda::Handle pool)
      : PlainMemory(std::move(stream), choice), pool_(pool) {}

  ~StreamOrderedMemory() override {
    stream_->attempt(driver_.stream_synchronize, stream_->handle());
    stream_->attempt(driver_.pool_destroy, pool_);
  }

  void trim() override {
    stream_->synchronize();
    stream_->call(driver_.pool_trim, pool_, 0);
  }

  std::size_t held_bytes() noexcept override {
    std::uint64_t bytes = 0;
    const cuda::Result result = stream_->attempt(driver_.pool_attribute, pool_,
                                                 cuda::PoolAttribute::kReservedBytes, &bytes);
    return result == cuda::kSuccess ? bytes : 0;
  }

 private:
  Address allocate(std::size_t bytes) override {
    return allocate_with(driver_.pool_allocate, bytes, pool_, stream_->handle());
  }

  void deallocate(Address address) noexcept override {
    stream_->attempt(driver_.pool_free, address, stream_->handle());
  }

  const cuda::Handle pool_;
};

class ManagedMemory final : public PlainMemory {
 public:
  ManagedMemory(std::shared_ptr<CudaStream> stream, const PoolChoice& choice)
      : PlainMemory(std::move(stream), choice), oversubscribe_(choice.oversubscribe) {}

 private:
  bool has_room(std::size_t bytes) override {
    if (oversubscribe_) return true;
    stream_->synchronize();  // managed blocks count as used only once they are prefetched
    return PlainMemory::has_room(bytes);
  }

  Address allocate(std::size_t bytes) override {
    const bool fits = !oversubscribe_ || bytes <= free_bytes();
    const Address address = allocate_with(driver_.allocate_managed, bytes, cuda::kAttachGlobal);
    if (address == 0) return 0;
    // Both calls are hints, so the block is good even if they fail. A preferred location turns
    // off the driver's protection against thrashing, which a job that pages needs.
    const auto advice =
        oversubscribe_ ? cuda::Advice::kSetAccessedBy : cuda::Advice::kSetPreferredLocation;
    stream_->attempt(driver_.advise, address, bytes, advice, stream_->device());
    if (fits)
      stream_->attempt(driver_.prefetch, address, bytes, stream_->device(), stream_->handle());
    return address;
  }

  const bool oversubscribe_;
};

}  // namespace

std::unique_ptr<MemorySource> make_gpu_memory(const std::shared_ptr<CudaStream>& stream,
                                              const DeviceInfo& probe, const PoolChoice& choice) {
  if (choice.kind == PoolKind::kManaged) return std::make_unique<ManagedMemory>(stream, choice);
  // A pool of our own: other libraries share the device's default one.
  const cuda::PoolProperties properties{.device = stream->device()};
  cuda::Handle pool = nullptr;
  if (probe.memory_pools &&
      stream->attempt(stream->driver().pool_create, &pool, &properties) == cuda::kSuccess) {
    return std::make_unique<StreamOrderedMemory>(stream, choice, pool);
  }
  return std::make_unique<PlainMemory>(stream, choice);
}

}  // namespace taichi_like::runtime
