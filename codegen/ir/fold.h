// The meaning of each pure opcode, on constants.
#pragma once

#include <span>

#include "codegen/ir/op.h"

namespace taichi_like::ir {

// Whether `fold` matches a kernel bit for bit. Approximate functions vary between machines.
bool can_fold(Op op);

// Evaluates a pure, non-ambient opcode whose result has the given type.
Constant fold(Op op, Type type, std::span<const Constant> operands);

// The identity element of an atomic's `combine`.
Constant identity_of(Op combine, Type type);

}  // namespace taichi_like::ir
