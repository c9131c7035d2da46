#include "runtime/memory/shortage_report.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <utility>
#include <vector>

#include "runtime/memory/byte_size.h"

namespace taichi_like::runtime {
namespace {

constexpr std::size_t kOriginsShown = 5;

std::string largest_allocations(const Shortage& shortage) {
  std::vector<std::pair<std::string, Shortage::Usage>> rows(shortage.live_by_origin.begin(),
                                                            shortage.live_by_origin.end());
  std::ranges::sort(rows, std::greater(), [](const auto& row) { return row.second.bytes; });
  rows.resize(std::min(rows.size(), kOriginsShown));

  std::string text = rows.empty() ? "" : "Largest live allocations:\n";
  for (const auto& [origin, usage] : rows) {
    text += fmt::format("  {:>10}  {}", format_bytes(usage.bytes), origin);
    text += usage.count > 1 ? fmt::format(" ({} allocations)\n", usage.count) : "\n";
  }
  return text;
}

std::string remedy(const Shortage& shortage, const PoolChoice& pool) {
  const std::string shrink = "Drop fields that you no longer need, or use smaller shapes or types";
  if (shortage.at_cap && !pool.cap_setting.empty()) {
    return fmt::format("The cap comes from {}: raise it. {}.", pool.cap_setting, shrink);
  }
  if (pool.kind == PoolKind::kHost) return shrink + ".";
  const std::string headroom =
      pool.headroom_bytes == 0
          ? ""
          : fmt::format(" Up to {} is left for other libraries; device_memory_fraction=1 uses it.",
                        format_bytes(pool.headroom_bytes));
  return fmt::format(
      "{}, or free what other libraries and processes hold on the GPU (see nvidia-smi).{}", shrink,
      headroom);
}

}  // namespace

std::string describe_shortage(const Shortage& shortage, const PoolChoice& pool) {
  const bool on_host = pool.kind == PoolKind::kHost;
  return fmt::format(
      "out of {} memory: {} asked for {} ({} bytes).\n"
      "In use {}, cached {}, cap {}, free on the {} {}.\n{}{}",
      on_host ? "host" : "GPU", shortage.origin, format_bytes(shortage.asked_bytes),
      shortage.asked_bytes, format_bytes(shortage.stats.in_use_bytes),
      format_bytes(shortage.stats.cached_bytes), format_bytes(pool.cap_bytes),
      on_host ? "host" : "card", format_bytes(shortage.free_bytes), largest_allocations(shortage),
      remedy(shortage, pool));
}

}  // namespace taichi_like::runtime
