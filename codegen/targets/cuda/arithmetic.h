// The arithmetic that needs PTX's own instructions. Each function takes scalars.
#pragma once

#include "codegen/llvm/lanes.h"

namespace taichi_like::codegen::cuda {

// For f32 with fast math. These two have no branch. They are correctly rounded, except that they
// can be one unit off if the dividend or radicand is below 2^-100, or the divisor above 2^126.
Value* emit_quotient(llvm::IRBuilder<>& b, Value* x, Value* y);
Value* emit_sqrt(llvm::IRBuilder<>& b, Value* x);
// The hardware's estimate. Powers of four give exact results.
Value* emit_rsqrt(llvm::IRBuilder<>& b, Value* x);

// `x`, in a form that NVIDIA's assembler cannot see through if it is a constant. The assembler
// computes approximate instructions of constants exactly, which the GPU does not.
Value* hide_constant(llvm::IRBuilder<>& b, Value* x);

// Moves a float's bits to an integer register. LLVM stores the low bits of a value straight from
// its register, and if a float instruction wrote that, the assembler converts the number instead.
Value* in_integer_register(llvm::IRBuilder<>& b, Value* bits);

}  // namespace taichi_like::codegen::cuda
