// Two special forms of the `tangent` instruction, which control higher derivatives.
#pragma once

#include <cmath>
#include <limits>

#include "codegen/ir/builder.h"

namespace taichi_like::codegen {

// Marks a coefficient in a custom derivative rule. It is a constant while that rule is applied, but
// a higher derivative differentiates it. Only pure operations may lie between it and the `tangent`
// whose change operand it feeds.
inline ir::Id hold(ir::Builder& out, ir::Id value) {
  return out.tangent(value, value, out.real(out.type(value), -0.0));
}

inline bool is_held(const ir::Module& m, ir::Id id) {
  return m.op(id) == ir::Op::Tangent &&
         m.constant(m.operand(id, 2)) == ir::Constant::of_float(m.type(id), -0.0);
}

// Marks a value, such as a factor of a decomposition, that throws if it is differentiated.
inline ir::Id barrier(ir::Builder& out, ir::Id value) {
  const ir::Id nan = out.real(out.type(value), std::numeric_limits<double>::quiet_NaN());
  return out.tangent(value, nan, value);
}

// Whether a `tangent` with these operands is a barrier().
inline bool is_barrier(const ir::Module& m, ir::Ids operands) {
  const auto point = m.constant(operands[1]);
  return point && std::isnan(point->as_float()) && operands[0] == operands[2];
}

}  // namespace taichi_like::codegen
