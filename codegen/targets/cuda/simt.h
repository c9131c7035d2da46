// Barriers, votes, shuffles and shared arrays.
#pragma once

#include "codegen/llvm/emission.h"

namespace taichi_like::codegen::cuda {

void emit_simt(Emission& e, ir::Id id);

// A barrier for the threads of the block that have not exited.
void wait_for_live_threads(llvm::IRBuilder<>& b);

// The base address of a Shared buffer, as a constant.
Value* shared_array_base(Emission& e, ir::BufferId buffer);

}  // namespace taichi_like::codegen::cuda
