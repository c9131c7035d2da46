// The derivative of each pure opcode. A scalar is its own transpose, so both modes share them.
#pragma once

#include "codegen/ir/builder.h"

namespace taichi_like::codegen {

// False where the derivative by operand k is zero wherever it exists.
bool has_partial(ir::Op op, std::size_t k);

// `seed` times the derivative of `result` by operand k, in the type of `seed`. All are values of
// `out`. Throws NotDifferentiable for an opcode that has no rule.
ir::Id times_partial(ir::Builder& out, ir::Op op, ir::Ids operands, ir::Id result, std::size_t k,
                     ir::Id seed);

// The sum of two derivatives, either of which may be kNoId for zero.
ir::Id add_derivatives(ir::Builder& out, ir::Id a, ir::Id b);

}  // namespace taichi_like::codegen
