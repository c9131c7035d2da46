// The body of a loop whose lanes take turns; analysis/turns.h describes the split.
#pragma once

#include "codegen/llvm/regions.h"

namespace taichi_like::codegen {

// Emits one vector's iterations. The live lanes must be the first ones.
void emit_in_turns(Emission& e, RegionEmitter& regions);

}  // namespace taichi_like::codegen
