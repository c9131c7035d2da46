#include "runtime/cpu/host_memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <map>
#include <mutex>

#include "runtime/cpu/host_resources.h"
#include "runtime/fork.h"
#include "runtime/launch_abi.h"
#include "runtime/memory/byte_size.h"

namespace taichi_like::runtime {
namespace {

constexpr std::size_t kHugePageBytes = 2 * kMiB;
constexpr std::size_t kSmallestMapping = 256 * kKiB;
// Each check of free memory reads several files.
constexpr std::size_t kBytesBetweenChecks = 64 * kMiB;

// Arrays that start at the same offset in a page make loads wait on unrelated stores (4K aliasing)
// and compete for the same cache sets. Successive blocks start this much further in.
constexpr std::size_t kStaggerBytes = 5 * kAllocationAlignment;
constexpr std::size_t kStaggerSteps = 16;
constexpr std::size_t kMappingAlignment = 32 * kKiB;
static_assert(kStaggerBytes * kStaggerSteps <= kMappingAlignment);

// AArch64 servers often have pages of 64 KiB.
std::size_t page_bytes() { return getpagesize(); }

std::size_t mapping_bytes(std::size_t block_bytes) {
  return round_up(block_bytes + kMappingAlignment, page_bytes());
}

// Padding on both sides of a block, because inactive SIMD lanes may read there.
std::size_t slack_bytes(std::size_t block_bytes) {
  return block_bytes < kSmallestMapping ? abi::kLaneSlackBytes
                                        : round_up(abi::kLaneSlackBytes, page_bytes());
}

// Maps `bytes` at a multiple of `alignment`, with `slack` on both sides; 0 if the kernel refuses.
Address map_aligned(std::size_t bytes, std::size_t alignment, std::size_t slack) {
  void* wide = mmap(nullptr, bytes + alignment + 2 * slack, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (wide == MAP_FAILED) return 0;
  const Address start = round_up(address_of(wide) + slack, alignment);
  const std::size_t before = start - slack - address_of(wide);
  if (before > 0) munmap(wide, before);
  munmap(host_pointer(start + bytes + slack), alignment - before);
  return start;
}

class HostMemory final : public MemorySource {
 public:
  std::optional<Block> acquire(std::size_t bytes) override {
    const std::size_t slack = slack_bytes(bytes);
    if (bytes < kSmallestMapping) {
      void* memory = std::aligned_alloc(kAllocationAlignment, bytes + 2 * slack);
      return memory ? std::optional(Block{address_of(memory) + slack, bytes}) : std::nullopt;
    }
    // Linux overcommits: it would grant the mapping, and kill the process once it is written.
    if (!may_fill(bytes)) return std::nullopt;

    const bool huge = bytes >= kHugePageBytes;
    const Address start =
        map_aligned(mapping_bytes(bytes),
                    huge ? kHugePageBytes : std::max(kMappingAlignment, page_bytes()), slack);
    if (start == 0) return std::nullopt;
    if (huge) madvise(host_pointer(start), mapping_bytes(bytes), MADV_HUGEPAGE);
    const std::scoped_lock lock(bookkeeping_mutex());
    live_[start] = bytes;
    live_bytes_ += bytes;
    return Block{start + mappings_++ % kStaggerSteps * kStaggerBytes, bytes, /*zeroed=*/true};
  }

  void release(const Block& block) noexcept override {
    const std::size_t slack = slack_bytes(block.bytes);
    if (block.bytes < kSmallestMapping) {
      std::free(host_pointer(block.address - slack));
    } else {
      const Address start = block.address - block.address % kMappingAlignment;
      std::unique_lock lock(bookkeeping_mutex());
      live_.erase(start);
      live_bytes_ -= block.bytes;
      lock.unlock();
      munmap(host_pointer(start - slack), mapping_bytes(block.bytes) + 2 * slack);
    }
  }

  std::size_t free_bytes() override { return std::min(unpromised_bytes(), free_address_bytes()); }

 private:
  // Free memory, less the pages of our mappings that are not resident yet. The system still counts
  // those as free.
  std::size_t unpromised_bytes() const {
    std::unique_lock lock(bookkeeping_mutex());
    const auto mappings = live_;
    lock.unlock();
    std::size_t untouched = 0;
    for (const auto& [start, bytes] : mappings)
      untouched += bytes - resident_bytes(host_pointer(start), bytes);
    const std::size_t free = free_host_bytes();
    return free - std::min(free, untouched);
  }

  bool may_fill(std::size_t bytes) {
    unchecked_bytes_ += bytes;
    if (unchecked_bytes_ < kBytesBetweenChecks) return true;
    const bool fits = bytes + live_bytes_ <= free_host_bytes() || bytes <= unpromised_bytes();
    if (fits) unchecked_bytes_ = 0;
    return fits;
  }

  std::atomic<std::size_t> unchecked_bytes_ = 0;
  std::atomic<std::size_t> live_bytes_ = 0;
  // Guarded by bookkeeping_mutex().
  std::map<Address, std::size_t> live_;
  std::size_t mappings_ = 0;
};

}  // namespace

std::unique_ptr<MemorySource> make_host_memory() { return std::make_unique<HostMemory>(); }

}  // namespace taichi_like::runtime
