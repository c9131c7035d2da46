// The autotuner's overrides of the heuristics. None changes a loop's semantics: a loop ignores one
// that is unsafe for it, and a target ignores one that does not apply.
#pragma once

#include <cstdint>
#include <span>

namespace taichi_like::codegen {

struct LoopTuning {
  int lanes_shift = 0;           // doublings of the lanes, or halvings if negative
  int grain_shift = 0;           // the same for the shortest chunk that a thread pool hands out
  std::uint32_t block_size = 0;  // of a thread block: whole warps, or 0 for the default
  int waves = 1;                 // a grid-stride loop's grid, in multiples of what fills the device
  bool rival = false;            // the other plan, where the cost model is in doubt
};

// An entry for each task, or none at all.
using Tuning = std::span<const LoopTuning>;

}  // namespace taichi_like::codegen
