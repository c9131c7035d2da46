// Inline sines, exponentials and powers, on scalars or vectors. They need a fused multiply-add, and
// give the same bits at every width. Unlike a call, they leave the loop its registers, and share
// the work of a sine and a cosine of one angle.
#pragma once

#include "codegen/ir/op.h"
#include "codegen/llvm/lanes.h"

namespace taichi_like::codegen {

// Emits the same function as a call, for rare operands.
using Library = llvm::function_ref<Value*()>;

// exp, expm1 or a hyperbolic function, for f32 and f64. Returns null for any other opcode.
Value* emit_exponential(llvm::IRBuilder<>& b, ir::Op op, Value* x);

// For f32 and f64.
Value* emit_power(llvm::IRBuilder<>& b, Value* x, Value* y, Library library);

// For f32.
Value* emit_sine(llvm::IRBuilder<>& b, Value* x, bool is_cosine, Library library);

}  // namespace taichi_like::codegen
