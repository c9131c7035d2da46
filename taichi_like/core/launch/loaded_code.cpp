#include "taichi_like/core/launch/loaded_code.h"

#include <algorithm>

namespace taichi_like::detail {
namespace {

// Programs define the same kernels again and again, in a function or for each new object.
constexpr std::uint64_t kRecentLeases = 128;

}  // namespace

LoadedCode::Lease LoadedCode::lease(const std::string& key,
                                    const std::function<std::unique_ptr<Code>()>& load) {
  auto found = entries_.find(key);
  if (found == entries_.end()) {
    if (entries_.size() >= next_sweep_) unload_unused();
    found = entries_.emplace(key, Entry{load()}).first;
  }
  Entry& entry = found->second;
  entry.last_lease = ++leases_;
  std::shared_ptr<const void> token = entry.token.lock();
  if (!token) entry.token = token = std::make_shared<bool>();
  return {entry.code.get(), std::move(token)};
}

void LoadedCode::unload_unused() {
  std::erase_if(entries_, [&](const auto& item) {
    return item.second.token.expired() && leases_ - item.second.last_lease > kRecentLeases;
  });
  // By a share of the entries, so that sweeps cost each load a constant time.
  next_sweep_ = entries_.size() + std::max<std::size_t>(entries_.size() / 4, kRecentLeases / 4);
}

}  // namespace taichi_like::detail
