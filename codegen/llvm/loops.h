// Serial loops inside a task, uniform or divergent.
#pragma once

#include "codegen/llvm/regions.h"

namespace taichi_like::codegen {

// The state that one iteration of a loop passes to the next.
struct LoopState {
  ValueList carried;
  Value* index = nullptr;  // of a For
};

// Emits a For or a While, and defines its results.
void emit_loop(Emission& e, RegionEmitter& regions, ir::Id loop);
// Like emit_loop(), but starts at the head of a later iteration, from `state`.
void resume_loop(Emission& e, RegionEmitter& regions, ir::Id loop, const LoopState& state);

}  // namespace taichi_like::codegen
