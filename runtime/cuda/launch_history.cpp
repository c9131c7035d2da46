#include "runtime/cuda/launch_history.h"

#include <algorithm>

namespace taichi_like::runtime {

void LaunchHistory::record(std::string_view kernel_name) {
  const std::scoped_lock lock(mutex_);
  Name& name = names_[launched_++ % kRemembered];
  name[kernel_name.copy(name.data(), name.size() - 1)] = '\0';
}

std::uint64_t LaunchHistory::count() const {
  const std::scoped_lock lock(mutex_);
  return launched_;
}

void LaunchHistory::mark_finished(std::uint64_t count) {
  const std::scoped_lock lock(mutex_);
  finished_ = std::max(finished_, count);
}

std::string LaunchHistory::in_flight() const {
  const std::scoped_lock lock(mutex_);
  const std::uint64_t first = launched_ - std::min(launched_ - finished_, kRemembered);
  std::string text;
  for (std::uint64_t launch = first; launch < launched_; ++launch) {
    const std::string quoted = std::string("'") + names_[launch % kRemembered].data() + "'";
    if (text.find(quoted) != std::string::npos) continue;
    if (!text.empty()) text += ", ";
    text += quoted;
  }
  if (first > finished_) text += " and " + std::to_string(first - finished_) + " earlier launches";
  return text;
}

}  // namespace taichi_like::runtime
