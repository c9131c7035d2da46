// The interface through which a MemoryPool gets blocks from the system.
#pragma once

#include <cstddef>
#include <optional>

#include "runtime/memory/allocation.h"

namespace taichi_like::runtime {

// Called from any thread, with no lock held.
class MemorySource {
 public:
  virtual ~MemorySource() = default;

  // A block of exactly `bytes`, or nothing if memory is short. Other failures throw.
  virtual std::optional<Block> acquire(std::size_t bytes) = 0;
  // Takes a block back, possibly only once queued work has finished with it.
  virtual void release(const Block& block) noexcept = 0;
  // Waits until no other library's queued work can use a block that is being freed.
  virtual void recall(const Block& /*block*/) noexcept {}
  // Waits for pending releases and hands their memory to the system.
  virtual void trim() {}

  // What the system has free now.
  virtual std::size_t free_bytes() = 0;
  // The bytes that the source has reserved, if that can exceed its live blocks; otherwise 0.
  virtual std::size_t held_bytes() noexcept { return 0; }
};

}  // namespace taichi_like::runtime
