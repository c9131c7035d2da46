#include "runtime/cpu/host_memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>

#include "runtime/cpu/host_resources.h"
#include "runtime/launch_abi.h"
#include "runtime/memory/byte_size.h"

namespace taichi_like::runtime {
namespace {

constexpr std::size_t kPageBytes = 4 * kKiB;
constexpr std::size_t kHugePageBytes = 2 * kMiB;
constexpr std::size_t kSmallestMapping = 256 * kKiB;
constexpr std::size_t kSmallestCheckedBlock = 64 * kMiB;

// Arrays that start at the same offset in a page make loads wait on unrelated stores (4K aliasing)
// and compete for the same cache sets. Successive blocks start this much further in.
constexpr std::size_t kStaggerBytes = 5 * kAllocationAlignment;
constexpr std::size_t kStaggerSteps = 16;
constexpr std::size_t kMappingAlignment = 32 * kKiB;
static_assert(kStaggerBytes * kStaggerSteps <= kMappingAlignment);

std::size_t mapping_bytes(std::size_t block_bytes) {
  return round_up(block_bytes + kMappingAlignment, kPageBytes);
}

// Dead lanes read on both sides of a block.
std::size_t slack_bytes(std::size_t block_bytes) {
  return block_bytes < kSmallestMapping ? abi::kLaneSlackBytes
                                        : round_up(abi::kLaneSlackBytes, kPageBytes);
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
    // Linux would grant the mapping, and kill the process when it is filled.
    if (bytes >= kSmallestCheckedBlock && bytes > free_bytes()) return std::nullopt;

    const bool huge = bytes >= kHugePageBytes;
    const Address start =
        map_aligned(mapping_bytes(bytes), huge ? kHugePageBytes : kMappingAlignment, slack);
    if (start == 0) return std::nullopt;
    if (huge) madvise(host_pointer(start), mapping_bytes(bytes), MADV_HUGEPAGE);
    return Block{start + mappings_++ % kStaggerSteps * kStaggerBytes, bytes, /*zeroed=*/true};
  }

  void release(const Block& block) noexcept override {
    const std::size_t slack = slack_bytes(block.bytes);
    if (block.bytes < kSmallestMapping) {
      std::free(host_pointer(block.address - slack));
    } else {
      const Address start = block.address - block.address % kMappingAlignment;
      munmap(host_pointer(start - slack), mapping_bytes(block.bytes) + 2 * slack);
    }
  }

  std::size_t free_bytes() override { return free_host_bytes(); }

 private:
  std::atomic<std::size_t> mappings_ = 0;
};

}  // namespace

std::unique_ptr<MemorySource> make_host_memory() { return std::make_unique<HostMemory>(); }

}  // namespace taichi_like::runtime
