// Inline sines and exponentials, on scalars or vectors. They need a fused multiply-add, and give
// the same bits at every width. Unlike a call, they leave the loop its registers, and share the
// work of a sine and a cosine of one angle.
#pragma once

#include "codegen/llvm/lanes.h"

namespace taichi_like::codegen {

// For f32 and f64.
Value* emit_exp(llvm::IRBuilder<>& b, Value* x);

// For f32. `library` emits the same function as a call, for very large angles.
Value* emit_sine(llvm::IRBuilder<>& b, Value* x, bool is_cosine,
                 llvm::function_ref<Value*()> library);

}  // namespace taichi_like::codegen
