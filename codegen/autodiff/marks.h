// Two forms of `tangent` that say what becomes of a derivative when it is differentiated in turn.
#pragma once

#include <cmath>
#include <limits>

#include "codegen/ir/builder.h"

namespace taichi_like::codegen {

// A coefficient of a derivative: constant while that derivative is taken, but not in its result.
// Only pure operations may lie between it and the `tangent` whose change it is part of.
inline ir::Id hold(ir::Builder& out, ir::Id value) {
  return out.tangent(value, value, out.real(out.type(value), -0.0));
}

inline bool is_held(const ir::Module& m, ir::Id id) {
  return m.op(id) == ir::Op::Tangent &&
         m.constant(m.operand(id, 2)) == ir::Constant::of_float(m.type(id), -0.0);
}

// A factor of a decomposition, whose derivative is refused.
inline ir::Id barrier(ir::Builder& out, ir::Id value) {
  const ir::Id nan = out.real(out.type(value), std::numeric_limits<double>::quiet_NaN());
  return out.tangent(value, nan, value);
}

// Whether a `tangent` with these operands is one.
inline bool is_barrier(const ir::Module& m, ir::Ids operands) {
  const auto point = m.constant(operands[1]);
  return point && std::isnan(point->as_float()) && operands[0] == operands[2];
}

}  // namespace taichi_like::codegen
