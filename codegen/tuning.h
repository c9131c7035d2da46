// Departures from the heuristics that the autotuner may ask for. None changes what a loop means:
// a wish that a loop cannot safely follow is ignored for that loop.
#pragma once

#include <cstdint>
#include <span>

namespace taichi_like::ir {
struct Module;
}

namespace taichi_like::codegen {

class Assumptions;
struct ArrayTraits;
struct PassOptions;

struct LoopTuning {
  int lanes_shift = 0;           // doublings of the lanes, or halvings if negative
  int grain_shift = 0;           // CPU: the same for the shortest chunk
  std::uint32_t block_size = 0;  // GPU: a multiple of 32; 0 keeps the default
  int waves = 1;                 // GPU: the grid of a striding loop, in fillings of the device
};

// An entry for each task, or none at all.
using Tuning = std::span<const LoopTuning>;

// The pass that follows plan_lanes.
ir::Module tune_lanes(ir::Module module, const PassOptions& options, Tuning tuning);

// Runs all passes, with these departures. The code is right for the launches in which the
// assumptions hold afterwards.
ir::Module lower(ir::Module module, std::span<const ArrayTraits> arrays, const PassOptions& options,
                 Tuning tuning, Assumptions& assumptions);

}  // namespace taichi_like::codegen
