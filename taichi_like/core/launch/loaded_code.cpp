#include "taichi_like/core/launch/loaded_code.h"

#include <algorithm>
#include <mutex>
#include <utility>

namespace taichi_like::detail {
namespace {

// Recently leased code stays loaded, since programs often redefine the same kernels, in a function
// or for each new object.
constexpr std::uint64_t kRecentLeases = 128;

}  // namespace

LoadedCode::Lease LoadedCode::find(const std::string& id) {
  const std::scoped_lock lock(mutex_);
  const auto found = entries_.find(id);
  return found == entries_.end() ? Lease{} : lease(found->second);
}

LoadedCode::Lease LoadedCode::add(const std::string& id, std::unique_ptr<Code> code) {
  const std::scoped_lock lock(mutex_);
  if (entries_.size() >= next_sweep_) unload_unused();
  return lease(entries_.try_emplace(id, Entry{std::move(code)}).first->second);
}

void LoadedCode::clear() {
  const std::scoped_lock lock(mutex_);
  entries_.clear();
}

LoadedCode::Lease LoadedCode::lease(Entry& entry) {
  entry.last_lease = ++leases_;
  std::shared_ptr<const void> token = entry.token.lock();
  if (!token) entry.token = token = std::make_shared<bool>();
  return {entry.code.get(), std::move(token)};
}

void LoadedCode::unload_unused() {
  std::erase_if(entries_, [&](const auto& item) {
    return item.second.token.expired() && leases_ - item.second.last_lease > kRecentLeases;
  });
  // The interval grows with the number of entries, so sweeps take amortised constant time.
  next_sweep_ = entries_.size() + std::max<std::size_t>(entries_.size() / 4, kRecentLeases / 4);
}

}  // namespace taichi_like::detail
