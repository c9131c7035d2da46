// Calls to libm, to glibc's vector math library, and to libdevice.
#pragma once

#include "codegen/llvm/emission.h"

namespace taichi_like::codegen {

inline constexpr const char* kVectorMathLibrary = "libmvec.so.1";

// Whether LLVM may use AVX-512, which `cpu_simd` can forbid on a CPU that has it.
bool uses_avx512(const Target& target);

// `x`, in a form that a GPU's assembler cannot see through if it is a constant. The assembler
// computes approximate instructions of constants exactly, which the GPU does not.
Value* hide_constant(llvm::IRBuilder<>& b, Value* x);

// Computes a library opcode on scalars or on vectors, with the same bits for both.
Value* call_math_library(Emission& e, ir::Op op, ir::Type type, ValueList operands);

}  // namespace taichi_like::codegen
