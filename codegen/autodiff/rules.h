// The partial derivatives of each pure opcode. They are scalars, so both modes use the same rules.
#pragma once

#include "codegen/ir/builder.h"

namespace taichi_like::codegen {

// False if the partial derivative with respect to operand k is zero wherever it exists.
bool has_partial(ir::Op op, std::size_t k);

// Emits `seed` times the partial derivative of `result` with respect to operand k, in the type of
// `seed`. All ids belong to `out`. Throws NotDifferentiable for an opcode that has no rule.
ir::Id times_partial(ir::Builder& out, ir::Op op, ir::Ids operands, ir::Id result, std::size_t k,
                     ir::Id seed);

// The sum of two derivatives, either of which may be kNoId for zero.
ir::Id add_derivatives(ir::Builder& out, ir::Id a, ir::Id b);

}  // namespace taichi_like::codegen
