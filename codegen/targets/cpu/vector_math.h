// Calls to SLEEF, a vector math library. A scalar goes through the same function as a vector, so
// that both give the same bits.
#pragma once

#include <string>
#include <string_view>

#include "codegen/llvm/emission.h"

namespace taichi_like::codegen::cpu {

// The fastest function within 4 ULPs, or nothing. `isa` is SLEEF's name, such as "avx2".
std::string vector_math_symbol(ir::Op op, ir::Type type, int length, std::string_view isa);

// Calls a function that takes vectors of `length`, given scalars or vectors of any length.
Value* call_on_vectors(llvm::IRBuilder<>& b, const std::string& symbol, int length,
                       ValueList operands);

// Keeps a result in the function's range. A sine can round to just above 1, where acos gives NaN.
Value* within_range(llvm::IRBuilder<>& b, ir::Op op, Value* result);

}  // namespace taichi_like::codegen::cpu
