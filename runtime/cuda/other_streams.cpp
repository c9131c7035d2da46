#include "runtime/cuda/other_streams.h"

#include <algorithm>
#include <iterator>

#include "runtime/cuda/cuda_stream.h"

namespace taichi_like::runtime {
namespace {

constexpr const char* kOrdering = "ordering with another library's stream";

bool is_legacy(cuda::Handle stream) { return address_of(stream) <= 1; }

}  // namespace

void OtherStreams::follow(cuda::Handle other) {
  if (is_legacy(other)) return;
  const auto held = lock();
  ours_.check(kOrdering, order(other, ours_.handle()));
}

void OtherStreams::lead(cuda::Handle other) {
  if (is_legacy(other)) return;
  const auto held = lock();
  ours_.check(kOrdering, order(ours_.handle(), other));
}

void OtherStreams::link(cuda::Handle other) {
  if (is_legacy(other)) return;
  const auto held = lock();
  links_.insert(other);
  has_links_ = true;
  ours_.batch().flush();
}

void OtherStreams::unlink(cuda::Handle other) noexcept {
  if (ours_.forked()) return;
  const std::scoped_lock held(mutex_);
  const auto found = links_.find(other);
  if (found == links_.end()) return;
  links_.erase(found);
  if (!links_.contains(other)) order(other, ours_.handle());  // its last work may still be queued
  has_links_ = !links_.empty();
}

void OtherStreams::lend(const Allocation& allocation) {
  const auto held = lock();
  lent_[allocation.address()] = allocation.size();
  has_lent_ = true;
  ours_.batch().flush();
}

// A number that only looks like such an address costs nothing but the batching.
bool OtherStreams::may_see(std::span<const abi::Word> arguments) {
  if (has_links_.load(std::memory_order_acquire)) return true;
  if (!has_lent_.load(std::memory_order_acquire)) return false;
  const auto held = lock();
  return std::ranges::any_of(arguments, [&](abi::Word word) {
    const auto above = lent_.upper_bound(word);
    return above != lent_.begin() && word - std::prev(above)->first < std::prev(above)->second;
  });
}

void OtherStreams::recall(Address allocation) noexcept {
  if (!has_lent_ || ours_.forked()) return;
  {
    const std::scoped_lock held(mutex_);
    if (lent_.erase(allocation) == 0) return;
    has_lent_ = !lent_.empty();
  }
  ours_.attempt(ours_.driver().context_synchronize);
}

void OtherStreams::close() noexcept {
  if (event_ != nullptr) ours_.attempt(ours_.driver().event_destroy, event_);
}

std::unique_lock<std::mutex> OtherStreams::lock() {
  if (ours_.forked()) throw_forked_child();  // a parent's thread may have held the mutex
  return std::unique_lock(mutex_);
}

cuda::Result OtherStreams::order(cuda::Handle first, cuda::Handle second) noexcept {
  return ours_.order(event_, first, second);
}

void OtherStreams::order_links(bool ours_first) {
  const auto held = lock();
  for (auto link = links_.begin(); link != links_.end(); link = links_.upper_bound(*link)) {
    ours_.check(kOrdering,
                ours_first ? order(ours_.handle(), *link) : order(*link, ours_.handle()));
  }
}

}  // namespace taichi_like::runtime
