// Operators and atomic updates. Operands are promoted to a common type, and only scalars broadcast.
#pragma once

#include <limits>
#include <string_view>
#include <type_traits>
#include <utility>

#include "taichi_like/api/expr.h"

namespace taichi_like {
namespace detail::api {

template <class... A>
constexpr void require_integers() {
  static_assert((!kKindOf<A>.is_float() && ...),
                "this operation takes integers or bools: compare the value, or cast<int> it");
}

template <class... A>
constexpr void require_float() {
  static_assert(kKindOf<CommonScalar<A...>>.is_float(),
                "this function takes floats: write cast<float>(value)");
}

// An entry-by-entry operation in the operands' common type, giving entries of type Result.
template <class Result, class A, class B>
auto combine_to(std::string_view op, const A& a, const B& b) {
  using Scalar = CommonScalar<A, B>;
  return wrap<Entrywise<Result, A, B>>(apply_binary(op, node_as<Scalar>(a), node_as<Scalar>(b)));
}

template <class A, class B>
auto combine(std::string_view op, const A& a, const B& b) {
  return combine_to<CommonScalar<A, B>>(op, a, b);
}

// Arithmetic on bools would wrap around at 2, so they count as ints, as they do in C++.
template <class Scalar>
using Counted = std::conditional_t<std::is_same_v<Scalar, bool>, int, Scalar>;

template <class A, class B>
auto arithmetic(std::string_view op, const A& a, const B& b) {
  using Scalar = Counted<CommonScalar<A, B>>;
  return wrap<Entrywise<Scalar, A, B>>(apply_binary(op, node_as<Scalar>(a), node_as<Scalar>(b)));
}

// Forwarded float operands, at least one of which is a run-time temporary, such as a product.
template <class... A>
concept Written = Operands<std::remove_cvref_t<A>...> && (Traced<A> || ...) &&
                  kKindOf<CommonScalar<std::remove_cvref_t<A>...>>.is_float();

// `arithmetic` for such operands, which fast math may fuse.
template <class A, class B>
auto written_arithmetic(std::string_view op, const std::remove_cvref_t<A>& a,
                        const std::remove_cvref_t<B>& b) {
  using Scalar = CommonScalar<std::remove_cvref_t<A>, std::remove_cvref_t<B>>;
  return wrap<Entrywise<Scalar, std::remove_cvref_t<A>, std::remove_cvref_t<B>>>(
      apply_binary(op, written_as<Scalar, A>(a), written_as<Scalar, B>(b)));
}

template <class A, class B>
auto bitwise(std::string_view op, const A& a, const B& b) {
  require_integers<A, B>();
  return combine(op, a, b);
}

template <class A, class B>
auto shift(std::string_view op, const A& a, const B& b) {
  require_integers<A, B>();
  using Scalar = Counted<ScalarOf<A>>;
  return wrap<Entrywise<Scalar, A, B>>(apply_binary(op, node_as<Scalar>(a), node_of(b)));
}

template <class A, class B>
auto logical(std::string_view op, const A& a, const B& b) {
  require_integers<A, B>();
  return wrap<Entrywise<bool, A, B>>(apply_binary(op, node_as<bool>(a), node_as<bool>(b)));
}

template <class A, class B>
auto product(const A& a, const B& b) {
  constexpr Kind kLeft = kKindOf<A>;
  constexpr Kind kRight = kKindOf<B>;
  static_assert((kLeft.rank == 1 ? kLeft.rows : kLeft.columns) == kRight.rows,
                "a product needs as many columns on the left as rows on the right");
  using Scalar = typename Promotion<CommonScalar<A, B>, int>::type;
  using Result = std::conditional_t<
      kLeft.rank == 2,
      std::conditional_t<kRight.rank == 2, Matrix<Scalar, kLeft.rows, kRight.columns>,
                         Vector<Scalar, kLeft.rows>>,
      std::conditional_t<kRight.rank == 2, Vector<Scalar, kRight.columns>, Scalar>>;
  return wrap<Result>(apply_function(Function::kProduct, {node_as<Scalar>(a), node_as<Scalar>(b)}));
}

// Whether a forwarding reference deduced as Target can be assigned.
template <class Target>
inline constexpr bool kAssignable = false;
template <class T>
inline constexpr bool kAssignable<Var<T>&> = true;
template <class T>
inline constexpr bool kAssignable<Ref<T>> = true;

template <class Target, class A>
concept Update = Traced<std::remove_cvref_t<Target>> && Operand<A>;

template <class Target>
constexpr void require_assignable() {
  static_assert(kAssignable<Target>,
                "only a Var or an element such as x[i] can change: declare this value as a Var");
}

template <class Target, class A>
auto update(std::string_view op, const std::remove_cvref_t<Target>& target, const A& value) {
  require_assignable<Target>();
  using T = ElementOf<std::remove_cvref_t<Target>>;
  return wrap<T>(update_atomically(op, node_of(target), assigned<T>(value)));
}

// An update first converts its operand to the target's type. These checks refuse the cases in which
// that would change the result.
template <class T, class A>
constexpr void require_countable(const A&) {
  static_assert(!std::is_same_v<ScalarOf<T>, bool>,
                "a sum in a bool would wrap around at 2: use |=, or count in an int");
}

template <class T, class A>
constexpr void require_bits(const A&) {
  require_integers<T>();
  static_assert(!std::is_same_v<ScalarOf<T>, bool> || std::is_same_v<ScalarOf<A>, bool>,
                "a bool's bit meets only another bool: compare the value");
}

template <class T, class A>
constexpr void require_ordered(const A& value) {
  using Target = std::numeric_limits<ScalarOf<T>>;
  using Given = std::numeric_limits<ScalarOf<A>>;
  constexpr bool kFits =
      (Target::digits >= Given::digits) && (Target::is_signed || !Given::is_signed);
  if constexpr (!kFits && Target::is_integer && Given::is_integer) {
    static_assert(!Traced<A>,
                  "the value may not fit its target, and would wrap before it is compared: clamp "
                  "it, and cast it to the target's type");
    require_in_range(node_of(value), kKindOf<T>.type);
  }
}

template <class T, class A>
constexpr void require_nothing(const A&) {}

template <class Target, class A>
void replace(const std::remove_cvref_t<Target>& target, const A& value) {
  require_assignable<Target>();
  assign(node_of(target), assigned<ElementOf<std::remove_cvref_t<Target>>>(value));
}

}  // namespace detail::api

// Defines `name(a, b)` for operands of which one is a run-time value.
#define TAICHI_LIKE_BINARY(name, rule, op) \
  template <class A, class B>              \
    requires detail::api::Operands<A, B>   \
  auto name(const A& a, const B& b) {      \
    return detail::api::rule(op, a, b);    \
  }

// Entry by entry. On integers, / and % truncate as in C++, and dividing by zero is a fault.
TAICHI_LIKE_BINARY(operator+, arithmetic, "+")
TAICHI_LIKE_BINARY(operator-, arithmetic, "-")
TAICHI_LIKE_BINARY(operator/, arithmetic, "raw_div")
TAICHI_LIKE_BINARY(operator%, arithmetic, "raw_mod")
TAICHI_LIKE_BINARY(operator&, bitwise, "&")
TAICHI_LIKE_BINARY(operator|, bitwise, "|")
TAICHI_LIKE_BINARY(operator^, bitwise, "^")
TAICHI_LIKE_BINARY(operator<<, shift, "<<")
TAICHI_LIKE_BINARY(operator>>, shift, ">>")
TAICHI_LIKE_BINARY(operator==, combine_to<bool>, "==")
TAICHI_LIKE_BINARY(operator!=, combine_to<bool>, "!=")
TAICHI_LIKE_BINARY(operator<, combine_to<bool>, "<")
TAICHI_LIKE_BINARY(operator<=, combine_to<bool>, "<=")
TAICHI_LIKE_BINARY(operator>, combine_to<bool>, ">")
TAICHI_LIKE_BINARY(operator>=, combine_to<bool>, ">=")
// Both sides are computed. For a right side that must be skipped, pass a lambda (control.h).
TAICHI_LIKE_BINARY(operator&&, logical, "&")
TAICHI_LIKE_BINARY(operator||, logical, "|")

// Division that rounds down, and its remainder, which has the divisor's sign.
TAICHI_LIKE_BINARY(floor_div, arithmetic, "//")
TAICHI_LIKE_BINARY(mod, arithmetic, "%")
// The entry-by-entry product, even of matrices.
TAICHI_LIKE_BINARY(hadamard, arithmetic, "*")

#undef TAICHI_LIKE_BINARY

// Overloads for temporaries, so that fast math can fuse an expression such as `x + a * b`.
#define TAICHI_LIKE_WRITTEN(name, op)                       \
  template <class A, class B>                               \
    requires detail::api::Written<A, B>                     \
  auto name(A&& a, B&& b) {                                 \
    return detail::api::written_arithmetic<A, B>(op, a, b); \
  }

TAICHI_LIKE_WRITTEN(operator+, "+")
TAICHI_LIKE_WRITTEN(operator-, "-")
TAICHI_LIKE_WRITTEN(operator/, "raw_div")

#undef TAICHI_LIKE_WRITTEN

template <class A>
  requires detail::api::Written<A>
auto operator-(A&& a) {
  using namespace detail::api;
  return wrap<ElementOf<std::remove_cv_t<A>>>(apply_unary("-", node_of(a)));
}

// The matrix product, for a matrix with a matrix or a vector. Otherwise entry by entry.
template <class A, class B>
  requires detail::api::Operands<A, B>
auto operator*(const A& a, const B& b) {
  if constexpr (detail::api::kKindOf<A>.rank + detail::api::kKindOf<B>.rank > 2) {
    return detail::api::product(a, b);
  } else {
    return hadamard(a, b);
  }
}

template <class T>
Expr<T> operator+(const Expr<T>& a) {
  return a;
}

template <class T>
auto operator-(const Expr<T>& a) {
  using namespace detail::api;
  using Scalar = Counted<ScalarOf<T>>;
  return wrap<Reshaped<T, Scalar>>(apply_unary("-", node_as<Scalar>(a)));
}

template <class T>
Expr<T> operator~(const Expr<T>& a) {
  using namespace detail::api;
  require_integers<T>();
  return wrap<T>(apply_unary("~", node_of(a)));
}

template <class T>
auto operator!(const Expr<T>& a) {
  using namespace detail::api;
  require_integers<T>();
  return wrap<Reshaped<T, bool>>(apply_unary("not", node_of(a)));
}

// Defines `name(target, value)`, an atomic update that gives the old value.
#define TAICHI_LIKE_ATOMIC(name, op, check)                 \
  template <class Target, class A>                          \
    requires detail::api::Update<Target, A>                 \
  auto name(Target&& target, const A& value) {              \
    detail::api::check<std::remove_cvref_t<Target>>(value); \
    return detail::api::update<Target>(op, target, value);  \
  }

TAICHI_LIKE_ATOMIC(atomic_add, "+", require_countable)
TAICHI_LIKE_ATOMIC(atomic_sub, "-", require_countable)
TAICHI_LIKE_ATOMIC(atomic_mul, "*", require_nothing)
TAICHI_LIKE_ATOMIC(atomic_min, "min", require_ordered)
TAICHI_LIKE_ATOMIC(atomic_max, "max", require_ordered)
TAICHI_LIKE_ATOMIC(atomic_and, "&", require_bits)
TAICHI_LIKE_ATOMIC(atomic_or, "|", require_bits)
TAICHI_LIKE_ATOMIC(atomic_xor, "^", require_bits)

#undef TAICHI_LIKE_ATOMIC

// Defines a compound assignment as a statement about `target` and `value`.
#define TAICHI_LIKE_COMPOUND(name, statement)  \
  template <class Target, class A>             \
    requires detail::api::Update<Target, A>    \
  void name(Target&& target, const A& value) { \
    statement;                                 \
  }

// These are atomic wherever iterations may share the target, and plain updates elsewhere.
TAICHI_LIKE_COMPOUND(operator+=, atomic_add(std::forward<Target>(target), value))
TAICHI_LIKE_COMPOUND(operator-=, atomic_sub(std::forward<Target>(target), value))
TAICHI_LIKE_COMPOUND(operator&=, atomic_and(std::forward<Target>(target), value))
TAICHI_LIKE_COMPOUND(operator|=, atomic_or(std::forward<Target>(target), value))
TAICHI_LIKE_COMPOUND(operator^=, atomic_xor(std::forward<Target>(target), value))
// These are a load and a store. On a shared target the compiler makes a reduction of them, or runs
// the loop in order: see docs/faults-and-races.md.
TAICHI_LIKE_COMPOUND(operator*=, detail::api::replace<Target>(target, (target * value)))
TAICHI_LIKE_COMPOUND(operator/=, detail::api::replace<Target>(target, (target / value)))
TAICHI_LIKE_COMPOUND(operator%=, detail::api::replace<Target>(target, (target % value)))
TAICHI_LIKE_COMPOUND(operator<<=, detail::api::replace<Target>(target, (target << value)))
TAICHI_LIKE_COMPOUND(operator>>=, detail::api::replace<Target>(target, (target >> value)))

#undef TAICHI_LIKE_COMPOUND

// `total += a * b`, which fast math may fuse.
template <class Target, class T>
  requires detail::api::Update<Target, Expr<T>> &&
           std::is_same_v<detail::api::ElementOf<std::remove_cvref_t<Target>>, T> &&
           (detail::api::kKindOf<T>.is_float())
void operator+=(Target&& target, Expr<T>&& value) {
  using namespace detail::api;
  require_assignable<Target>();
  update_atomically("+", node_of(target), node_of(value));
}

// Defines an increment or a decrement, which returns nothing. For the old value, call atomic_add.
#define TAICHI_LIKE_STEP(name, atomic, ...)               \
  template <class Target>                                 \
    requires detail::api::Update<Target, int>             \
  void name(Target&& target __VA_OPT__(, ) __VA_ARGS__) { \
    atomic(std::forward<Target>(target), 1);              \
  }

TAICHI_LIKE_STEP(operator++, atomic_add)
TAICHI_LIKE_STEP(operator++, atomic_add, int)
TAICHI_LIKE_STEP(operator--, atomic_sub)
TAICHI_LIKE_STEP(operator--, atomic_sub, int)

#undef TAICHI_LIKE_STEP

}  // namespace taichi_like
