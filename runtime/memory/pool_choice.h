// Chooses a memory pool and its size. No driver is involved, so every case can be tested.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "runtime/device.h"

namespace taichi_like::runtime {

struct PoolChoice {
  PoolKind kind = PoolKind::kHost;
  std::string reason;
  std::size_t cap_bytes = 0;
  std::string cap_setting;         // the setting behind the cap, as "name=value"; else empty
  std::size_t headroom_bytes = 0;  // to be left free for other libraries
  bool oversubscribe = false;      // managed memory may go past the free VRAM
  std::vector<std::string> warnings;
};

// A pure function of the probe and the settings.
PoolChoice choose_pool(const DeviceInfo& probe, const MemoryRequest& request);

}  // namespace taichi_like::runtime
