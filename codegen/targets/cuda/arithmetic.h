// The arithmetic that needs PTX's own instructions. Each function takes scalars.
#pragma once

#include "codegen/llvm/lanes.h"

namespace taichi_like::codegen::cuda {

// For f32 with fast math. Both are branch-free and correctly rounded, except for an error of up to
// 1 ulp if the dividend or radicand is below 2^-100, or the divisor is above 2^126.
Value* emit_quotient(llvm::IRBuilder<>& b, Value* x, Value* y);
Value* emit_sqrt(llvm::IRBuilder<>& b, Value* x);
// The hardware's estimate. Powers of four give exact results.
Value* emit_rsqrt(llvm::IRBuilder<>& b, Value* x);

// Hides a constant `x` from NVIDIA's assembler. The assembler folds approximate instructions
// exactly, so its result would differ from the GPU's.
Value* hide_constant(llvm::IRBuilder<>& b, Value* x);

// Moves a float's bits to an integer register. LLVM emits a truncating store straight from the
// source register, and if a float instruction wrote that, the assembler treats it as a conversion.
Value* in_integer_register(llvm::IRBuilder<>& b, Value* bits);

}  // namespace taichi_like::codegen::cuda
