// The allocator of every arch: it enforces the cap, caches freed blocks, and tracks live
// allocations.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "runtime/device_info.h"
#include "runtime/memory/allocation.h"
#include "runtime/memory/memory_source.h"
#include "runtime/memory/pool_choice.h"

namespace taichi_like::runtime {

// A freed block can be reused at once, because a device has a single queue, and the source first
// waits for any other library that was lent the block. The lock is never held during a call to the
// source or to the host program, so a finaliser cannot deadlock.
class MemoryPool : public std::enable_shared_from_this<MemoryPool> {
 public:
  MemoryPool(std::unique_ptr<MemorySource> source, PoolChoice choice,
             std::function<void()> collect_garbage);
  ~MemoryPool();
  MemoryPool(const MemoryPool&) = delete;
  MemoryPool& operator=(const MemoryPool&) = delete;

  // Memory that is zeroed only if is_zeroed() says so. Throws OutOfMemoryError.
  std::shared_ptr<Allocation> allocate(std::size_t bytes, std::string origin);
  // Whether a new allocation came from the system already zeroed.
  static bool is_zeroed(const Allocation& allocation) { return allocation.block_.zeroed; }
  // Called by the destructor of Allocation.
  void release(Allocation& allocation) noexcept;

  // Memory in use and reserved, with peaks.
  MemoryStats stats();
  // Returns cached blocks to the system, and waits until that is done.
  void empty_cache();
  // Releases cached blocks, and all later ones as soon as they are freed.
  void stop_caching() noexcept;

 private:
  std::optional<Block> take_cached(std::size_t bytes);
  std::optional<Block> take_new(std::size_t bytes);
  std::optional<Block> take_after_making_room(std::size_t bytes);
  void give_back(const Block& block) noexcept;
  void shrink_cache(std::size_t limit) noexcept;
  [[noreturn]] void throw_out_of_memory(std::size_t bytes, const std::string& origin);

  const std::unique_ptr<MemorySource> source_;
  const PoolChoice choice_;
  const std::function<void()> collect_garbage_;

  // Guarded by bookkeeping_mutex().
  std::size_t cache_limit_;
  std::vector<Block> cache_;  // oldest first
  Allocation* live_ = nullptr;
  MemoryStats stats_;
};

}  // namespace taichi_like::runtime
