// What an Atomic computes. Its `combine` is a commutative opcode with one value for each component,
// or Select for a compare-and-swap of one component, whose two values are `desired` and `expected`.
#pragma once

#include "codegen/ir/builder.h"

namespace taichi_like::ir {

inline bool is_swap(const Instruction& at) {
  return at.op == Op::Atomic && at.combine == Op::Select;
}

// Whether the two have the same bits, which is what a compare-and-swap tests.
Id have_same_bits(Builder& out, Id left, Id right);

// The components that an atomic leaves in memory, given the old ones and its values.
Values combined(Builder& out, Op combine, Ids old, Ids values);

}  // namespace taichi_like::ir
