// Conversions, element-wise math functions, and random numbers.
#pragma once

#include <numbers>
#include <type_traits>

#include "taichi_like/api/operators.h"

namespace taichi_like {

// Converts each entry to Scalar. From a float to an integer it truncates.
template <class Scalar, class T>
auto cast(const Expr<T>& a) {
  using namespace detail::api;
  static_assert(Number<Scalar>, "cast takes the type of the entries, as in cast<int>(vector)");
  return wrap<Reshaped<T, Scalar>>(node_as<Scalar>(a));
}

// Reads the bits of each entry as a Scalar.
template <class Scalar, class T>
auto bit_cast(const Expr<T>& a) {
  using namespace detail::api;
  static_assert(sizeof(Scalar) == sizeof(ScalarOf<T>) &&
                    std::is_same_v<Scalar, bool> == std::is_same_v<ScalarOf<T>, bool>,
                "bit_cast needs types of one width");
  return wrap<Reshaped<T, Scalar>>(reinterpret(node_of(a), type_of<Scalar>()));
}

// NOLINTBEGIN(bugprone-macro-parentheses)
// Defines `name(a)`, whose entries have the type `Result`.
#define TAICHI_LIKE_UNARY(name, op, requirement, Result)           \
  template <class T>                                               \
  auto name(const Expr<T>& a) {                                    \
    using namespace detail::api;                                   \
    requirement<T>();                                              \
    return wrap<Reshaped<T, Result>>(apply_unary(op, node_of(a))); \
  }
// NOLINTEND(bugprone-macro-parentheses)

// As in <cmath>. rsqrt is 1 / sqrt, and sign gives -1, 0 or 1.
TAICHI_LIKE_UNARY(floor, "floor", require_float, ScalarOf<T>)
TAICHI_LIKE_UNARY(ceil, "ceil", require_float, ScalarOf<T>)
TAICHI_LIKE_UNARY(round, "round", require_float, ScalarOf<T>)
TAICHI_LIKE_UNARY(sqrt, "sqrt", require_float, ScalarOf<T>)
TAICHI_LIKE_UNARY(rsqrt, "rsqrt", require_float, ScalarOf<T>)
TAICHI_LIKE_UNARY(exp, "exp", require_float, ScalarOf<T>)
TAICHI_LIKE_UNARY(log, "log", require_float, ScalarOf<T>)
TAICHI_LIKE_UNARY(sin, "sin", require_float, ScalarOf<T>)
TAICHI_LIKE_UNARY(cos, "cos", require_float, ScalarOf<T>)
TAICHI_LIKE_UNARY(tan, "tan", require_float, ScalarOf<T>)
TAICHI_LIKE_UNARY(asin, "asin", require_float, ScalarOf<T>)
TAICHI_LIKE_UNARY(acos, "acos", require_float, ScalarOf<T>)
TAICHI_LIKE_UNARY(tanh, "tanh", require_float, ScalarOf<T>)
TAICHI_LIKE_UNARY(atan, "atan", require_float, ScalarOf<T>)
TAICHI_LIKE_UNARY(sinh, "sinh", require_float, ScalarOf<T>)
TAICHI_LIKE_UNARY(cosh, "cosh", require_float, ScalarOf<T>)
TAICHI_LIKE_UNARY(erf, "erf", require_float, ScalarOf<T>)
TAICHI_LIKE_UNARY(expm1, "expm1", require_float, ScalarOf<T>)
TAICHI_LIKE_UNARY(log1p, "log1p", require_float, ScalarOf<T>)
TAICHI_LIKE_UNARY(log10, "log10", require_float, ScalarOf<T>)
TAICHI_LIKE_UNARY(cbrt, "cbrt", require_float, ScalarOf<T>)
TAICHI_LIKE_UNARY(sign, "sign", require_float, ScalarOf<T>)
TAICHI_LIKE_UNARY(isnan, "isnan", require_float, bool)
TAICHI_LIKE_UNARY(isinf, "isinf", require_float, bool)
// As in <bit>.
TAICHI_LIKE_UNARY(popcount, "popcnt", require_integers, ScalarOf<T>)
TAICHI_LIKE_UNARY(countl_zero, "clz", require_integers, ScalarOf<T>)

#undef TAICHI_LIKE_UNARY

// The absolute value.
template <class T>
Expr<T> abs(const Expr<T>& a) {
  return detail::api::wrap<T>(detail::api::apply_unary("abs", detail::api::node_of(a)));
}

// The smaller and the larger operand. Each prefers a number to a NaN.
template <class A, class B>
  requires detail::api::Operands<A, B>
auto min(const A& a, const B& b) {
  return detail::api::combine("min", a, b);
}
template <class A, class B>
  requires detail::api::Operands<A, B>
auto max(const A& a, const B& b) {
  return detail::api::combine("max", a, b);
}

// The angle of the point (x, y).
template <class A, class B>
  requires detail::api::Operands<A, B>
auto atan2(const A& y, const B& x) {
  detail::api::require_float<A, B>();
  return detail::api::combine("atan2", y, x);
}

// The length of (x, y), with no overflow in between.
template <class A, class B>
  requires detail::api::Operands<A, B>
auto hypot(const A& x, const B& y) {
  detail::api::require_float<A, B>();
  return detail::api::combine("hypot", x, y);
}

// The magnitude of x with the sign of y.
template <class A, class B>
  requires detail::api::Operands<A, B>
auto copysign(const A& x, const B& y) {
  detail::api::require_float<A, B>();
  return detail::api::combine("copysign", x, y);
}

// An integer exponent keeps the type of the base, and a constant one becomes multiplications.
template <class A, class B>
  requires detail::api::Operands<A, B>
auto pow(const A& base, const B& exponent) {
  using namespace detail::api;
  if constexpr (kKindOf<B>.is_float()) {
    return combine("**", base, exponent);
  } else {
    return wrap<Entrywise<ScalarOf<A>, A, B>>(apply_binary("**", node_of(base), node_of(exponent)));
  }
}

// x, limited to [low, high].
template <class T, detail::api::Operand Low, detail::api::Operand High>
auto clamp(const Expr<T>& x, const Low& low, const High& high) {
  return taichi_like::min(high, taichi_like::max(low, x));
}

// Chooses entry by entry between two values. Unlike if_, it evaluates both.
template <class T, detail::api::Operand A, detail::api::Operand B>
auto select(const Expr<T>& condition, const A& if_true, const B& if_false) {
  using namespace detail::api;
  require_integers<T>();
  using Scalar = CommonScalar<A, B>;
  return wrap<Entrywise<Scalar, T, A, B>>(
      choose(node_of(condition), node_as<Scalar>(if_true), node_as<Scalar>(if_false)));
}

// Floats are uniform in [0, 1), integers over their whole range. T may be a vector or a matrix.
template <class T = float>
Expr<T> random(detail::api::Where where = detail::api::Where::current()) {
  using namespace detail::api;
  locate(where);
  return wrap<T>(draw(kKindOf<T>));
}

// Floats from the standard normal distribution.
template <class T = float>
Expr<T> randn(detail::api::Where where = detail::api::Where::current()) {
  const auto radius = sqrt(-2 * log(1 - random<T>(where)));
  return hadamard(radius, cos(2 * std::numbers::pi * random<T>(where)));
}

}  // namespace taichi_like
