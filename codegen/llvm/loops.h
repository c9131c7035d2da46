// Serial loops inside a task, uniform or divergent.
#pragma once

#include "codegen/llvm/regions.h"

namespace taichi_like::codegen {

// Emits a For or a While, and defines its results.
void emit_loop(Emission& e, RegionEmitter& regions, ir::Id loop);

}  // namespace taichi_like::codegen
