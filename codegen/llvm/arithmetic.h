// Pure opcodes as LLVM instructions, on scalars and on vectors alike.
#pragma once

#include "codegen/llvm/emission.h"

namespace taichi_like::codegen {

// Emits a pure instruction, and defines its value.
void emit_pure(Emission& e, ir::Id id);

// Applies an atomic's `combine` to values as they lie in memory.
Value* emit_combine(Emission& e, ir::Op combine, ir::Type type, Value* left, Value* right);

}  // namespace taichi_like::codegen
