// Serial loops inside a task, uniform or divergent.
#pragma once

#include "codegen/llvm/regions.h"

namespace taichi_like::codegen {

// What one round of a loop hands to the next.
struct LoopState {
  ValueList carried;
  Value* index = nullptr;  // of a For
};

// Emits a For or a While, and defines its results.
void emit_loop(Emission& e, RegionEmitter& regions, ir::Id loop);
// The same, starting at the head of some later round.
void resume_loop(Emission& e, RegionEmitter& regions, ir::Id loop, const LoopState& state);

}  // namespace taichi_like::codegen
