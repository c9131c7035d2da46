#include "taichi_like/core/graph/window.h"

#include <algorithm>

namespace taichi_like::detail {
namespace {

constexpr std::size_t kMostMergedLaunches = 16;
// The numbers of sweeps that may be blocked together. Few are allowed, so that few are compiled.
constexpr auto kSweepCounts = std::to_array<std::size_t>({1, 2, 3, 4, 6, 8, 12, 16});
constexpr std::size_t kMostBlockedLaunches = 64;
// A GPU kernel's arguments may take 4 KiB.
constexpr std::size_t kMostWords = 400;

bool overlap(runtime::Address a, const ViewUse& first, runtime::Address b, const ViewUse& second) {
  if (b < a) return overlap(b, second, a, first);
  const auto distance = static_cast<std::int64_t>(b - a);
  if (distance >= first.bytes) return false;
  if (first.pitch == 0 || first.pitch != second.pitch) return true;
  const std::int64_t phase = distance % first.pitch;
  return phase < first.record || phase + second.record > first.pitch;
}

}  // namespace

void Window::clear() {
  members_.clear();
  numbers_.clear();
  memory_.clear();
  keys_.clear();
  lengths_.clear();
  limit_ = "no launch that could be fused follows";
}

bool Window::stop(std::string_view why) {
  limit_ = why;
  return false;
}

// After it has returned false, only the earlier members may be used.
bool Window::add(const Candidate& launch, bool must_be_own) {
  const Fusible& kernel = *launch.kernel;
  std::size_t words = launch.words.size() + memory_.size();
  for (const Candidate& member : members_) words += member.kernel->param_count();
  if (words > kMostWords) return stop("the fused kernel would have too many arguments");
  Key key = keys_.empty() ? Key{must_be_own, 2} : keys_.back();
  const auto mix = [&](std::uint64_t value) {
    key = {abi::random_key(key[0] ^ value), abi::random_key(key[1] + value)};
  };
  mix(kernel.id);
  for (std::size_t view = 0; view < kernel.uses.size(); ++view) {
    const runtime::Address address = launch.address(view);
    const ViewUse& use = kernel.uses[view];
    const bool is_written = kernel.outline.views[view].is_written;
    auto known = std::ranges::find_if(memory_, [&](const Memory& other) {
      return overlap(address, use, other.address, other.use);
    });
    if (known == memory_.end()) {
      known = memory_.insert(known, {address, use, is_written});
    } else if (known->address != address || known->use.layout != use.layout ||
               known->last_member == members_.size()) {
      return stop("two of the fields or arrays overlap");
    }
    if (known->use.own_element != use.own_element) known->use.own_element = 0;
    known->is_written |= is_written;
    known->last_member = members_.size();
    if (must_be_own && known->is_written && known->use.own_element == 0)
      return stop(members_.empty()
                      ? "it uses a field that it writes at other indices than its loop's"
                      : "it and the next kernel would use a written field at different indices");
    numbers_.push_back(static_cast<ir::BufferId>(known - memory_.begin()));
    mix((2 * numbers_.back()) + (address % ir::kAlignedBytes == 0 ? 1 : 0));
  }
  members_.push_back(launch);
  keys_.push_back(key);
  return true;
}

void Window::gather_loops(const Launches& launches, std::size_t max_size) {
  clear();
  std::size_t size = 0;
  const auto can_join = [&](const Fusible& kernel) {
    if (kernel.bounds == 0)
      return stop(members_.empty() ? "it has several parallel loops, or none"
                                   : "the next kernel has several parallel loops, or none");
    if (!members_.empty() && kernel.bounds != members_[0].kernel->bounds)
      return stop("the next loop has other bounds");
    size += kernel.outline.module.size();
    return size <= max_size || stop("the merged loop would be too long");
  };
  while (members_.size() < kMostMergedLaunches) {
    const auto next = launches(members_.size());
    if (!next || !can_join(*next->kernel) || !add(*next, true)) break;
  }
  if (members_.size() > 1) lengths_.push_back(members_.size());
}

void Window::gather_sweeps(const Launches& launches) {
  clear();
  std::size_t sweeps = 0;
  const auto close_sweep = [&] {
    if (std::ranges::count(kSweepCounts, sweeps) != 0) lengths_.push_back(members_.size());
  };
  while (const auto next = launches(members_.size())) {
    if (members_.empty() || 2 * next->kernel->iterations >= members_[0].kernel->iterations) {
      close_sweep();
      if (sweeps == kSweepCounts.back()) return;
      ++sweeps;
      if (!add(*next, false)) return;
    } else if (members_.size() >= kMostBlockedLaunches || !add(*next, false)) {
      break;
    }
  }
  close_sweep();
}

fusion::Sequence Window::sequence(std::size_t length) const {
  fusion::Sequence made;
  auto number = numbers_.begin();
  for (const Candidate& launch : std::span(members_).first(length)) {
    fusion::Member& member = made.members.emplace_back();
    member.outline = {*launch.owner, &launch.kernel->outline};
    for (const ir::Buffer& buffer : member.outline->module.signature.buffers) {
      member.buffers.push_back(*number++);
      if (member.buffers.back() < made.buffers.size()) continue;
      made.buffers.push_back(buffer);
      made.buffers.back().aligned = memory_[member.buffers.back()].address % ir::kAlignedBytes == 0;
    }
  }
  return made;
}

}  // namespace taichi_like::detail
