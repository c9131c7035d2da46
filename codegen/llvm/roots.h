// Quotients and square roots. Each gives the same bits at every width of one machine.
#pragma once

#include "codegen/llvm/emission.h"

namespace taichi_like::codegen {

// These two are correctly rounded. With fast math, a GPU's f32 forms have no branch, and can be
// one unit off if the dividend or radicand is below 2^-100, or the divisor above 2^126.
Value* emit_quotient(Emission& e, ir::Type type, Value* x, Value* y);
Value* emit_sqrt(Emission& e, ir::Type type, Value* x);

// With fast math, f32 starts from the hardware's estimate. Powers of four give exact results.
Value* emit_rsqrt(Emission& e, ir::Type type, Value* x);

// Until this runs, a CPU's estimates are calls, which LLVM's vectoriser can widen.
void expand_estimates(llvm::Module& module, const Target& target);

}  // namespace taichi_like::codegen
