// The fast reciprocal square root of f32: the hardware's estimate, and one Newton step.
#pragma once

#include "codegen/llvm/emission.h"
#include "codegen/targets/x86/x86_target.h"

namespace taichi_like::codegen::x86 {

// Powers of four give exact results.
Value* emit_rsqrt(Emission& e, const Cpu& cpu, Value* x);

// Lowers the estimates to instructions. Until then they are calls, which LLVM's vectoriser can
// widen.
void expand_estimates(llvm::Module& module, const Cpu& cpu);

}  // namespace taichi_like::codegen::x86
