// Departures from the heuristics that the autotuner may ask for. None changes what a loop means:
// a loop ignores one that is unsafe for it, and a target one that it has no use for.
#pragma once

#include <cstdint>
#include <span>

namespace taichi_like::codegen {

struct LoopTuning {
  int lanes_shift = 0;           // doublings of the lanes, or halvings if negative
  int grain_shift = 0;           // the same for the shortest chunk that a thread pool hands out
  std::uint32_t block_size = 0;  // of a thread block: whole warps, or 0 for the default
  int waves = 1;                 // how many times a grid-stride loop's grid fills the device
};

// An entry for each task, or none at all.
using Tuning = std::span<const LoopTuning>;

}  // namespace taichi_like::codegen
