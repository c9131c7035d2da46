// Algebraic identities, applied by the builder as each value is made.
#pragma once

#include "codegen/ir/builder.h"

namespace taichi_like::ir {

// A simpler value equal to the pure operation, or kNoId. A constant operand of a commutative
// opcode is on the right.
Id simplify(Builder& builder, Op op, Type type, Ids operands);

}  // namespace taichi_like::ir
