#include "codegen/autodiff/rules.h"

#include <fmt/format.h>

#include <numbers>

#include "codegen/autodiff/marks.h"
#include "codegen/autodiff/normalise.h"
#include "codegen/ir/real.h"

namespace taichi_like::codegen {

using namespace ir;

namespace {

// Returns `product`, or zero if `factor` is zero, even if the slope in the product is infinite. So
// `n = v.norm()` followed by `if n > 0` has a finite derivative at the origin.
Real unless_zero(Real factor, Real product) {
  return where(factor.apply(Op::Eq, factor.like(0)), factor.like(0), product);
}

Real of_quotient(Real divisor, Real quotient, bool by_dividend, Real seed) {
  if (divisor.ir->module().constant(divisor.id)) return seed / divisor;
  const Real scaled = seed / divisor;
  return unless_zero(seed, by_dividend ? scaled : -(scaled * quotient));
}

Real of_power(Real base, Real exponent, Real power, bool by_base, Real seed) {
  const Real slope = by_base ? unless_zero(exponent, exponent * base.apply(Op::Pow, exponent + -1))
                             : unless_zero(power, power * base.apply(Op::Log));
  return unless_zero(seed, seed * slope);
}

Real chosen(Real takes_first, bool by_first, Real seed) {
  return by_first ? where(takes_first, seed, seed.like(0)) : where(takes_first, seed.like(0), seed);
}

}  // namespace

bool has_partial(Op op, std::size_t k) {
  if (op == Op::Tangent) return k == 2;
  return op != Op::Floor && op != Op::Ceil && op != Op::Round && op != Op::FloorDiv &&
         op != Op::BitCast;
}

Id times_partial(Builder& out, Op op, Ids operands, Id result, std::size_t k, Id seed) {
  const Real a{&out, operands.front()};
  const Real b{&out, operands.back()};
  const Real r{&out, result};
  const Real g{&out, seed};
  const bool first = k == 0;
  const auto steep = [&](Real slope) { return unless_zero(g, g * slope).id; };
  if (op == Op::Tangent && is_barrier(out.module(), operands)) {
    refuse_derivative(
        out.signature(), out.location(),
        "make_spd and the vectors of svd and sym_eig have one derivative, the values two, and "
        "polar_decompose three, but this needs one more. Use polar_decompose, or "
        "invariants such as the trace and the determinant.");
  }
  // clang-format off
  switch (op) {
    case Op::Cast:
    case Op::Tangent:
    case Op::Add:    return seed;
    case Op::Neg:    return (-g).id;
    case Op::Sub:    return first ? seed : (-g).id;
    case Op::Mul:    return (g * (first ? b : a)).id;
    case Op::Fma:    return k == 2 ? seed : out.binary(Op::Mul, seed, operands[1 - k]);
    case Op::Div:    return of_quotient(b, r, first, g).id;
    case Op::Mod:    return first ? seed : (g * -Real{&out, out.binary(Op::FloorDiv, a.id, b.id)}).id;
    case Op::Fmod:   return first ? seed : steep((r - a) / b);
    case Op::Abs:    return where(a < 0, -g, unless_zero(a, g)).id;
    case Op::Min:    return chosen(a < b, first, g).id;
    case Op::Max:    return chosen(b < a, first, g).id;
    case Op::Select: return chosen(a, k == 1, g).id;
    case Op::Sqrt:   return steep(0.5 / r);
    case Op::Rsqrt:  return steep(-0.5 * r * r * r);
    case Op::Sin:    return (g * a.apply(Op::Cos)).id;
    case Op::Cos:    return (-(g * a.apply(Op::Sin))).id;
    case Op::Tan:    return (g * (r * r + 1)).id;
    case Op::Asin:   return steep(rsqrt(a.like(1) - a * a));
    case Op::Acos:   return steep(-rsqrt(a.like(1) - a * a));
    case Op::Tanh:   return (g * (r.like(1) - r * r)).id;
    case Op::Exp:    return steep(r);
    case Op::Log:    return steep(1 / a);
    case Op::Atan:   return (g / (a * a + 1)).id;
    case Op::Sinh:   return steep(a.apply(Op::Cosh));
    case Op::Cosh:   return steep(a.apply(Op::Sinh));
    case Op::Erf:    return (g * (2 * std::numbers::inv_sqrtpi * (-(a * a)).apply(Op::Exp))).id;
    case Op::Expm1:  return steep(a.apply(Op::Exp));
    case Op::Log1p:  return steep(1 / (a + 1));
    case Op::Log10:  return steep(std::numbers::log10e / a);
    case Op::Cbrt:   return steep(1 / (3 * r * r));
    case Op::Hypot:  return steep((first ? a : b) / r);
    case Op::Pow:    return of_power(a, b, r, first, g).id;
    case Op::Atan2:  return steep((first ? b : -a) / (a * a + b * b));
    default:         break;
  }
  // clang-format on
  refuse_derivative(out.signature(), out.location(),
                    fmt::format("the operation `{}` has no derivative. Give the kernel a gradient "
                                "of your own.",
                                info(op).name));
}

Id add_derivatives(Builder& out, Id a, Id b) {
  if (a == kNoId || b == kNoId) return a == kNoId ? b : a;
  const Module& m = out.module();
  // As in the front end, a sum of two products is not fused, so that equal ones cancel exactly.
  const auto is_product = [&](Id id) {
    return m.op(m.op(id) == Op::Neg ? m.operand(id, 0) : id) == Op::Mul;
  };
  if (m.signature.fast_math && m.type(a) != Type::F16 && m.op(b) == Op::Mul && !is_product(a))
    return out.fma(m.operand(b, 0), m.operand(b, 1), a);
  return out.binary(Op::Add, a, b);
}

}  // namespace taichi_like::codegen
