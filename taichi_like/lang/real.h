// A float of the kernel with C++ operators, so that numerical recipes read like their formulas.
#pragma once

#include "codegen/ir/builder.h"

namespace taichi_like::detail {

// Both operands of an operator have one type. Comparisons give a u1 for `where`.
struct Real {
  ir::Builder* ir = nullptr;
  ir::Id id = ir::kNoId;

  // A constant of this value's type.
  Real like(double value) const { return {ir, ir->real(ir->type(id), value)}; }
  Real apply(ir::Op op) const { return {ir, ir->unary(op, id)}; }
  Real apply(ir::Op op, Real other) const { return {ir, ir->binary(op, id, other.id)}; }

  friend Real operator+(Real a, Real b) { return a.apply(ir::Op::Add, b); }
  friend Real operator-(Real a, Real b) { return a.apply(ir::Op::Sub, b); }
  friend Real operator*(Real a, Real b) { return a.apply(ir::Op::Mul, b); }
  friend Real operator/(Real a, Real b) { return a.apply(ir::Op::Div, b); }
  friend Real operator<(Real a, Real b) { return a.apply(ir::Op::Lt, b); }
  friend Real operator+(Real a, double b) { return a + a.like(b); }
  friend Real operator*(double a, Real b) { return b.like(a) * b; }
  friend Real operator/(double a, Real b) { return b.like(a) / b; }
  friend Real operator<(Real a, double b) { return a < a.like(b); }
  friend Real operator-(Real a) { return a.apply(ir::Op::Neg); }
  friend Real abs(Real a) { return a.apply(ir::Op::Abs); }
  friend Real sqrt(Real a) { return a.apply(ir::Op::Sqrt); }
  friend Real rsqrt(Real a) { return a.apply(ir::Op::Rsqrt); }
  friend Real max(Real a, Real b) { return a.apply(ir::Op::Max, b); }
  friend Real where(Real condition, Real if_true, Real if_false) {
    return {condition.ir, condition.ir->select(condition.id, if_true.id, if_false.id)};
  }
};

}  // namespace taichi_like::detail
