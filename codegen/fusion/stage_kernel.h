// Blocking in time on a CPU runs each stage on one tile after another.
#pragma once

#include "codegen/fusion/sweeps.h"

namespace taichi_like::codegen::fusion {

// The grid's first two axes are tiled.
inline constexpr std::size_t kTiledAxes = 2;
// Along rows, tiles begin at multiples of this, so that vectors do not straddle cache lines.
inline constexpr std::int64_t kVectorCells = 16;

// A kernel that runs one stage on a tile. It has the buffers and params of the stage's member, and
// then an i32 begin and end for each tiled axis. It ignores those of an axis on which it is a face.
ir::Module stage_kernel(const Sweeps& sweeps, const Stage& stage);

}  // namespace taichi_like::codegen::fusion
