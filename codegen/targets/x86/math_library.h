// Chooses among SLEEF's functions for AVX2 and AVX-512.
#pragma once

#include "codegen/llvm/emission.h"
#include "codegen/targets/x86/x86_target.h"

namespace taichi_like::codegen::x86 {

// Emits a library opcode on scalars or vectors, with bit-identical results for both. Returns null,
// and emits nothing, without fast math or if the library lacks the function.
Value* call_vector_library(Emission& e, const Cpu& cpu, ir::Op op, ir::Type type,
                           const ValueList& operands);

}  // namespace taichi_like::codegen::x86
