// The body of a distributed loop: a vectorised part, then a scalar one for each lane in turn.
// analysis/distribution.h says what goes where.
#pragma once

#include "codegen/llvm/regions.h"

namespace taichi_like::codegen::cpu {

// Emits one vector's iterations. The live lanes must be the first ones.
void emit_distributed(Emission& e, RegionEmitter& regions);

}  // namespace taichi_like::codegen::cpu
