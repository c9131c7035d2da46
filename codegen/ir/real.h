// Wraps an IR float in C++ operators, so that code that builds a formula reads like the formula.
#pragma once

#include "codegen/ir/builder.h"

namespace taichi_like::ir {

// Both operands of an operator have the same type. Comparisons return a u1 for `where`.
struct Real {
  Builder* ir = nullptr;
  Id id = kNoId;

  // A constant of this value's type.
  Real like(double value) const { return {ir, ir->real(ir->type(id), value)}; }
  Real apply(Op op) const { return {ir, ir->unary(op, id)}; }
  Real apply(Op op, Real other) const { return {ir, ir->binary(op, id, other.id)}; }

  friend Real operator+(Real a, Real b) { return a.apply(Op::Add, b); }
  friend Real operator-(Real a, Real b) { return a.apply(Op::Sub, b); }
  friend Real operator*(Real a, Real b) { return a.apply(Op::Mul, b); }
  friend Real operator/(Real a, Real b) { return a.apply(Op::Div, b); }
  friend Real operator<(Real a, Real b) { return a.apply(Op::Lt, b); }
  friend Real operator+(Real a, double b) { return a + a.like(b); }
  friend Real operator*(double a, Real b) { return b.like(a) * b; }
  friend Real operator/(double a, Real b) { return b.like(a) / b; }
  friend Real operator<(Real a, double b) { return a < a.like(b); }
  friend Real operator-(Real a) { return a.apply(Op::Neg); }
  friend Real abs(Real a) { return a.apply(Op::Abs); }
  friend Real sqrt(Real a) { return a.apply(Op::Sqrt); }
  friend Real rsqrt(Real a) { return a.apply(Op::Rsqrt); }
  friend Real max(Real a, Real b) { return a.apply(Op::Max, b); }
  friend Real where(Real condition, Real if_true, Real if_false) {
    return {condition.ir, condition.ir->select(condition.id, if_true.id, if_false.id)};
  }
};

}  // namespace taichi_like::ir
