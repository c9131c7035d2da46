// How a parallel loop's iterations are shared among the threads and blocks of a grid.
#pragma once

#include "codegen/targets/launch_plan.h"

namespace taichi_like::codegen::cuda {

// Chooses how many iterations each thread interleaves.
ir::Plan plan_threads(const ir::Module& module, ir::Id loop);

// Chooses the block size, and how a launch sizes its grid. Throws CompileError if it is too large.
void plan_blocks(const ir::Module& module, const ArgumentLayout& layout, const LoopTuning& tuning,
                 TaskLaunch& launch);

}  // namespace taichi_like::codegen::cuda
