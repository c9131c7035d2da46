#include "runtime/memory/memory_pool.h"

#include <algorithm>
#include <bit>
#include <mutex>
#include <utility>

#include "runtime/fork.h"
#include "runtime/launch_abi.h"
#include "runtime/memory/byte_size.h"
#include "runtime/memory/shortage_report.h"

namespace taichi_like::runtime {
namespace {

constexpr std::size_t kMaxCachedBlocks = 256;

// Kept small, so that cached blocks never starve another library.
std::size_t cache_limit(const PoolChoice& choice) {
  return std::min(choice.cap_bytes / 8, choice.kind == PoolKind::kHost ? 64 * kMiB : 512 * kMiB);
}

// Rounds a request up by at most an eighth, so that similar requests share cached blocks.
std::size_t block_size(std::size_t bytes) {
  const std::size_t needed = bytes + abi::kReadSlackBytes;
  return round_up(needed, std::clamp(std::bit_floor(needed) / 8, kAllocationAlignment, 64 * kKiB));
}

}  // namespace

Allocation::~Allocation() {
  if (pool_) pool_->release(*this);
}

MemoryPool::MemoryPool(std::unique_ptr<MemorySource> source, PoolChoice choice,
                       std::function<void()> collect_garbage)
    : source_(std::move(source)),
      choice_(std::move(choice)),
      collect_garbage_(std::move(collect_garbage)),
      cache_limit_(cache_limit(choice_)) {
  cache_.reserve(2 * kMaxCachedBlocks);  // release() must not allocate
  stats_.cap_bytes = choice_.cap_bytes;
}

MemoryPool::~MemoryPool() { shrink_cache(0); }

std::shared_ptr<Allocation> MemoryPool::allocate(std::size_t bytes, std::string origin) {
  if (bytes > choice_.cap_bytes) throw_out_of_memory(bytes, origin);
  auto allocation = std::make_shared<Allocation>(bytes, std::move(origin));

  const std::size_t size = block_size(bytes);
  std::optional<Block> block = take_cached(size);
  if (!block) block = take_new(size);
  if (!block) block = take_after_making_room(size);
  if (!block) throw_out_of_memory(bytes, allocation->origin());

  allocation->block_ = *block;
  allocation->pool_ = shared_from_this();

  const std::scoped_lock lock(bookkeeping_mutex());
  allocation->next_ = std::exchange(live_, allocation.get());
  if (allocation->next_) allocation->next_->previous_ = allocation.get();
  ++stats_.live_allocations;
  stats_.in_use_bytes += bytes;
  stats_.peak_in_use_bytes = std::max(stats_.peak_in_use_bytes, stats_.in_use_bytes);
  return allocation;
}

void MemoryPool::release(Allocation& allocation) noexcept {
  const Block block{allocation.block_.address, allocation.block_.bytes};
  source_->recall(block);
  std::unique_lock lock(bookkeeping_mutex());
  (allocation.previous_ ? allocation.previous_->next_ : live_) = allocation.next_;
  if (allocation.next_) allocation.next_->previous_ = allocation.previous_;
  --stats_.live_allocations;
  stats_.in_use_bytes -= allocation.size();

  const std::size_t limit = cache_limit_;
  if (block.bytes > limit || cache_.size() == cache_.capacity()) {
    lock.unlock();
    give_back(block);
    return;
  }
  cache_.push_back(block);
  stats_.cached_bytes += block.bytes;
  lock.unlock();
  shrink_cache(limit);
}

MemoryStats MemoryPool::stats() {
  const std::size_t held = source_->held_bytes();
  const std::scoped_lock lock(bookkeeping_mutex());
  MemoryStats stats = stats_;
  stats.reserved_bytes = std::max(stats.reserved_bytes, held);
  stats.peak_reserved_bytes = std::max(stats.peak_reserved_bytes, stats.reserved_bytes);
  return stats;
}

void MemoryPool::empty_cache() {
  shrink_cache(0);
  source_->trim();
}

void MemoryPool::stop_caching() noexcept {
  {
    const std::scoped_lock lock(bookkeeping_mutex());
    cache_limit_ = 0;
  }
  shrink_cache(0);
}

std::optional<Block> MemoryPool::take_cached(std::size_t bytes) {
  const std::scoped_lock lock(bookkeeping_mutex());
  const auto newest = std::find_if(cache_.rbegin(), cache_.rend(),
                                   [&](const Block& block) { return block.bytes == bytes; });
  if (newest == cache_.rend()) return std::nullopt;
  const Block block = *newest;
  cache_.erase(std::next(newest).base());
  stats_.cached_bytes -= bytes;
  return block;
}

std::optional<Block> MemoryPool::take_new(std::size_t bytes) {
  // Reserve the bytes first, so that two threads cannot exceed the cap together.
  std::unique_lock lock(bookkeeping_mutex());
  if (stats_.reserved_bytes + bytes > choice_.cap_bytes) return std::nullopt;
  stats_.reserved_bytes += bytes;
  lock.unlock();

  std::optional<Block> block;
  try {
    block = source_->acquire(bytes);
  } catch (...) {
    lock.lock();
    stats_.reserved_bytes -= bytes;
    throw;
  }
  const std::size_t held = source_->held_bytes();

  lock.lock();
  if (!block) stats_.reserved_bytes -= bytes;
  stats_.peak_reserved_bytes = std::max({stats_.peak_reserved_bytes, stats_.reserved_bytes, held});
  return block;
}

std::optional<Block> MemoryPool::take_after_making_room(std::size_t bytes) {
  empty_cache();
  if (auto block = take_new(bytes)) return block;
  if (!collect_garbage_) return std::nullopt;
  collect_garbage_();  // last, as it can take far longer
  empty_cache();
  return take_new(bytes);
}

void MemoryPool::give_back(const Block& block) noexcept {
  source_->release(block);
  const std::scoped_lock lock(bookkeeping_mutex());
  stats_.reserved_bytes -= block.bytes;
}

void MemoryPool::shrink_cache(std::size_t limit) noexcept {
  while (true) {
    std::unique_lock lock(bookkeeping_mutex());
    if (stats_.cached_bytes <= limit && cache_.size() <= kMaxCachedBlocks) return;
    const Block oldest = cache_.front();
    cache_.erase(cache_.begin());
    stats_.cached_bytes -= oldest.bytes;
    lock.unlock();
    give_back(oldest);
  }
}

void MemoryPool::throw_out_of_memory(std::size_t bytes, const std::string& origin) {
  Shortage shortage{.asked_bytes = bytes, .origin = origin, .free_bytes = source_->free_bytes()};
  {
    const std::scoped_lock lock(bookkeeping_mutex());
    shortage.stats = stats_;
    shortage.at_cap =
        bytes > choice_.cap_bytes || stats_.reserved_bytes + block_size(bytes) > choice_.cap_bytes;
    for (const Allocation* live = live_; live; live = live->next_) {
      Shortage::Usage& usage = shortage.live_by_origin[live->origin()];
      usage.bytes += live->size();
      ++usage.count;
    }
  }
  throw OutOfMemoryError(describe_shortage(shortage, choice_));
}

}  // namespace taichi_like::runtime
