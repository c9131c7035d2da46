// Emits pure opcodes as LLVM instructions, for both scalars and vectors.
#pragma once

#include <string>

#include "codegen/llvm/emission.h"

namespace taichi_like::codegen {

// Emits a pure instruction, and defines its value.
void emit_pure(Emission& e, ir::Id id);

// Applies an atomic's `combine` to values in their memory representation.
Value* emit_combine(Emission& e, ir::Op combine, ir::Type type, Value* left, Value* right);
// Combines all lanes of a vector in the same way.
Value* combine_lanes(Emission& e, ir::Op combine, ir::Type type, Value* vector);

// A constant with the type of another value.
Value* float_like(Value* like, double value);

// ---- For the targets' math libraries.
// The operand of an inactive lane. An arbitrary value could send the whole vector down a slow path.
inline constexpr double kHarmlessOperand = 0.5;
// The C library's name for an opcode, such as "sinf".
std::string c_name_of(ir::Op op, ir::Type type);
// The type of a function whose operands and result all have one type.
llvm::FunctionType* type_of_math_function(const ValueList& operands);
// Calls such a function, which has no effects.
Value* call_math_function(llvm::IRBuilder<>& b, const std::string& symbol,
                          const ValueList& operands);

}  // namespace taichi_like::codegen
