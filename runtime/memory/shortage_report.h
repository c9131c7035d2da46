// The text of an OutOfMemoryError.
#pragma once

#include <cstddef>
#include <map>
#include <string>

#include "runtime/device_info.h"
#include "runtime/memory/pool_choice.h"

namespace taichi_like::runtime {

// A request that failed, and the state of the pool at the time.
struct Shortage {
  struct Usage {
    std::size_t bytes = 0;
    std::size_t count = 0;
  };

  std::size_t asked_bytes = 0;
  std::string origin;
  std::size_t free_bytes = 0;
  bool at_cap = false;  // true if the cap refused it, and false if the system did
  MemoryStats stats;
  std::map<std::string, Usage> live_by_origin;
};

// Gives the figures, the lines that hold the most memory, and what to change.
std::string describe_shortage(const Shortage& shortage, const PoolChoice& pool);

}  // namespace taichi_like::runtime
