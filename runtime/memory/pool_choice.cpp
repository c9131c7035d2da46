#include "runtime/memory/pool_choice.h"

#include <fmt/format.h>

#include <algorithm>

#include "runtime/memory/byte_size.h"

namespace taichi_like::runtime {
namespace {

std::size_t scaled(double factor, std::size_t unit) {
  constexpr double kLargest = 0x1p62;
  return static_cast<std::size_t>(std::min(factor * static_cast<double>(unit), kLargest));
}

std::size_t default_headroom(const DeviceInfo& probe) {
  if (probe.arch == Arch::kCpu) return 0;
  return std::min(std::clamp(probe.total_bytes / 16, 128 * kMiB, kGiB), probe.total_bytes / 2);
}

// Sets the cap as the user wrote it. Returns whether device_memory_GB decided it.
bool choose_size(const DeviceInfo& probe, const MemoryRequest& request, PoolChoice& choice) {
  if (!request.fraction && !request.gigabytes) {
    choice.headroom_bytes = default_headroom(probe);
    choice.cap_bytes = probe.total_bytes - choice.headroom_bytes;
    return false;
  }
  const std::size_t by_fraction = scaled(request.fraction.value_or(0), probe.total_bytes);
  const std::size_t by_gigabytes = scaled(request.gigabytes.value_or(0), kGiB);
  const bool in_gigabytes = request.gigabytes && (!request.fraction || by_gigabytes <= by_fraction);
  choice.cap_bytes = in_gigabytes ? by_gigabytes : by_fraction;
  choice.cap_setting = in_gigabytes ? fmt::format("device_memory_GB={}", *request.gigabytes)
                                    : fmt::format("device_memory_fraction={}", *request.fraction);
  if (request.fraction && request.gigabytes) {
    choice.warnings.push_back(fmt::format(
        "device_memory_fraction and device_memory_GB are both set; using the smaller, {} ({})",
        choice.cap_setting, format_bytes(choice.cap_bytes)));
  }
  return in_gigabytes;
}

const char* managed_memory_obstacle(const DeviceInfo& probe) {
  if (!probe.managed_memory) return "the GPU has no managed memory";
  if (!probe.concurrent_managed_access) return "the GPU has no concurrent managed access";
  if (!probe.memory_advice) return "cuMemAdvise does not work on this GPU";
  return nullptr;
}

void choose_kind(const DeviceInfo& probe, PoolKind asked, bool past_free, PoolChoice& choice) {
  const auto decide = [&](PoolKind kind, const char* reason) {
    choice.kind = kind;
    choice.reason = reason;
  };
  if (probe.arch == Arch::kCpu) {
    decide(PoolKind::kHost, "the CPU uses the host's memory");
  } else if (const char* obstacle = managed_memory_obstacle(probe)) {
    decide(PoolKind::kDevice, obstacle);
    if (asked == PoolKind::kManaged) {
      choice.warnings.push_back(
          fmt::format("the managed pool was asked for, but {}; using the device pool", obstacle));
    }
  } else if (asked != PoolKind::kAuto) {
    decide(asked, "it was asked for");
  } else if (probe.integrated || probe.host_page_tables) {
    decide(PoolKind::kManaged, "the GPU shares the host's memory");
  } else if (past_free) {
    decide(PoolKind::kManaged, "device_memory_GB asks for more than the free VRAM");
  } else {
    decide(PoolKind::kDevice, "the GPU has memory of its own");
  }
}

}  // namespace

PoolChoice choose_pool(const DeviceInfo& probe, const MemoryRequest& request) {
  PoolChoice choice;
  const bool in_gigabytes = choose_size(probe, request, choice);
  const bool past_free = in_gigabytes && choice.cap_bytes > probe.free_bytes;
  choose_kind(probe, request.pool, past_free, choice);

  const bool managed = choice.kind == PoolKind::kManaged;
  choice.oversubscribe = managed && past_free;
  if (choice.oversubscribe) {
    choice.warnings.push_back(fmt::format(
        "{} is more than the {} of free VRAM; using managed memory, which pages to the host and "
        "is far slower once the card is full",
        choice.cap_setting, format_bytes(probe.free_bytes)));
    return choice;
  }
  // A managed allocation succeeds whether or not the memory exists, so only the cap can refuse it.
  const std::size_t limit =
      managed ? probe.free_bytes - std::min(choice.headroom_bytes, probe.free_bytes / 2)
              : probe.total_bytes;
  if (choice.cap_bytes > limit) {
    choice.cap_bytes = limit;
    choice.cap_setting.clear();
  }
  return choice;
}

}  // namespace taichi_like::runtime
