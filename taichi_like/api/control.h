// Run-time loops and branches. A plain C++ `for` or `if` runs once, while the kernel is recorded.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <type_traits>
#include <utility>

#include "taichi_like/api/expr.h"

namespace taichi_like {
namespace detail::api {

namespace adl_barrier {
// Indices of type I along each of Rank axes, from range() or ndrange().
template <class I, int Rank, bool Stepped = false>
struct Range {
  std::array<Node, 2 * Rank + Stepped> bounds;
};
}  // namespace adl_barrier
using adl_barrier::Range;

template <class... Bounds>
struct IndexType {
  static_assert(((kKindOf<Bounds>.rank == 0 && !kKindOf<Bounds>.is_float()) && ...),
                "the bounds of a loop are integers: write cast<int>(bound)");
  // Anything that does not promote to int, such as unsigned, needs int64_t.
  using type =
      std::conditional_t<std::is_same_v<typename Promotion<int, ScalarOf<Bounds>...>::type, int>,
                         int, std::int64_t>;
};

// The condition of a branch. The implicit conversion to it records the user's line.
struct Condition {
  template <Operand A>
  // NOLINTNEXTLINE(google-explicit-constructor)
  Condition(const A& value, Where where = Where::current()) : where(where) {
    static_assert(kKindOf<A>.rank == 0, "a condition is a scalar: use all(), any() or select()");
    locate(where);
    node = node_as<bool>(value);
  }
  Node node;
  Where where;
};

template <class Body, class... Arguments>
void run_statements(Body& body, const Arguments&... arguments) {
  static_assert(std::is_void_v<decltype(body(arguments...))>,
                "the body of a loop returns nothing: keep its result in a Var");
  body(arguments...);
}

// Calls the body with one index for each axis, or with all of them as one vector.
template <class I, int Rank, class Body, int... Axes>
void run_iteration(Body& body, Node index, std::integer_sequence<int, Axes...>) {
  if constexpr (std::is_invocable_v<Body&, std::conditional_t<(Axes >= 0), Expr<I>, void>...>) {
    run_statements(body, wrap<I>(entry_of(index, {node_of(Axes)}, false))...);
  } else if constexpr (Rank > 0 && std::is_invocable_v<Body&, Expr<Vector<I, Rank + !Rank>>>) {
    run_statements(body, wrap<Vector<I, Rank>>(index));
  } else {
    static_assert(kNever<Body>,
                  "wrong rank: the body of a loop takes one index for each axis, or one vector");
  }
}

template <class I, int Rank, bool Stepped, class Body>
void loop(const Range<I, Rank, Stepped>& range, bool parallel, Body& body) {
  Node index;
  const auto run = [&] {
    run_iteration<I, Rank>(body, index, std::make_integer_sequence<int, Rank>());
  };
  loop_over_bounds(range.bounds, parallel, index, Callback(run));
}

template <Operand End, class Body>
void loop(const End& end, bool parallel, Body& body) {
  using I = typename IndexType<End>::type;
  loop(Range<I, 1>{{node_of(I{0}), node_as<I>(end)}}, parallel, body);
}

template <class Grid, class Body>
  requires requires { Grid::kRank; }
void loop(const Grid& grid, bool parallel, Body& body) {
  Node index;
  const auto run = [&] {
    run_iteration<int, Grid::kRank>(body, index, std::make_integer_sequence<int, Grid::kRank>());
  };
  loop_over_grid(Access::grid(grid), parallel, index, Callback(run));
}

template <class A>
Shown shown(const A& part) {
  if constexpr (Operand<A>) {
    return {{}, node_of(part)};
  } else {
    return {part, {}};
  }
}

}  // namespace detail::api

// The integers in [begin, end).
template <detail::api::Operand Begin, detail::api::Operand End>
auto range(const Begin& begin, const End& end) {
  using namespace detail::api;
  using I = typename IndexType<Begin, End>::type;
  return Range<I, 1>{{node_as<I>(begin), node_as<I>(end)}};
}

// The same with a step, which may be negative.
template <detail::api::Operand Begin, detail::api::Operand End, detail::api::Operand Step>
auto range(const Begin& begin, const End& end, const Step& step) {
  using namespace detail::api;
  using I = typename IndexType<Begin, End, Step>::type;
  return Range<I, 1, true>{{node_as<I>(begin), node_as<I>(end), node_as<I>(step)}};
}

namespace detail::api {

template <class I>
Range<I, 1> axis_range(const Range<I, 1>& axis) {
  return axis;
}

template <Operand End>
auto axis_range(const End& end) {
  return range(0, end);
}

template <class... I>
auto join_axes(const Range<I, 1>&... axes) {
  Range<typename IndexType<I...>::type, sizeof...(I)> joined;
  Node* next = joined.bounds.data();
  ((*next++ = axes.bounds[0], *next++ = axes.bounds[1]), ...);
  return joined;
}

}  // namespace detail::api

// A box of indices, whose last axis varies fastest. Each axis is a count, or a range(begin, end).
template <class... Axes>
auto ndrange(const Axes&... axes) {
  return detail::api::join_axes(detail::api::axis_range(axes)...);
}

// Runs `body` in parallel over a count, a range, or the indices of a field or an array. It is not
// allowed inside a run-time loop or branch.
template <class Domain, class Body>
void parallel_for(const Domain& domain, Body body,
                  detail::api::Where where = detail::api::Where::current()) {
  detail::api::locate(where);
  detail::api::loop(domain, true, body);
}

// The same, but in order and on one thread. It is allowed anywhere.
template <class Domain, class Body>
void serial_for(const Domain& domain, Body body,
                detail::api::Where where = detail::api::Where::current()) {
  detail::api::locate(where);
  detail::api::loop(domain, false, body);
}

// Runs `body` for as long as the lambda `test` gives a value that is not zero.
template <class Test, class Body>
void while_(Test test, Body body, detail::api::Where where = detail::api::Where::current()) {
  using namespace detail::api;
  static_assert(std::is_invocable_v<Test&>,
                "the test of while_ is computed again and again: write [&] { return test; }");
  locate(where);
  Node condition;
  const auto run_test = [&] { condition = Condition(test(), where).node; };
  const auto run_body = [&] { run_statements(body); };
  loop_while(Callback(run_test), condition, Callback(run_body));
}

// Leaves the innermost run-time loop, which must not be parallel.
inline void break_(detail::api::Where where = detail::api::Where::current()) {
  detail::api::locate(where);
  detail::api::leave_iteration(true);
}

// Goes on with the next iteration of the innermost run-time loop.
inline void continue_(detail::api::Where where = detail::api::Where::current()) {
  detail::api::locate(where);
  detail::api::leave_iteration(false);
}

// Runs `then` if the condition is not zero.
template <class Then>
void if_(detail::api::Condition condition, Then then) {
  using namespace detail::api;
  static_assert(std::is_void_v<decltype(then())>, "an if_ that gives a value needs both sides");
  const auto run = [&] { then(); };
  locate(condition.where);
  branch(condition.node, Callback(run), nullptr);
}

// Runs one of the two lambdas. If they return values, returns the value of the one that ran.
template <class Then, class Otherwise>
auto if_(detail::api::Condition condition, Then then, Otherwise otherwise) {
  using namespace detail::api;
  using A = std::remove_cvref_t<decltype(then())>;
  using B = std::remove_cvref_t<decltype(otherwise())>;
  static_assert(std::is_void_v<A> == std::is_void_v<B>, "both sides give a value, or neither");
  locate(condition.where);
  if constexpr (std::is_void_v<A>) {
    const auto first = [&] { then(); };
    const auto second = [&] { otherwise(); };
    const Callback run_second(second);
    branch(condition.node, Callback(first), &run_second);
  } else {
    using Scalar = CommonScalar<A, B>;
    Node side;
    const auto first = [&] { side = node_as<Scalar>(then()); };
    const auto second = [&] { side = node_as<Scalar>(otherwise()); };
    return wrap<Entrywise<Scalar, A, B>>(
        branch_value(condition.node, Callback(first), Callback(second), side));
  }
}

// Short-circuit forms, whose right side is a lambda: i < n && [&] { return x[i]; }.
template <std::invocable Right>
Expr<bool> operator&&(detail::api::Condition left, Right right) {
  return if_(left, [&] { return Expr<bool>(right()); }, [] { return false; });
}
template <std::invocable Right>
Expr<bool> operator||(detail::api::Condition left, Right right) {
  return if_(left, [] { return true; }, [&] { return Expr<bool>(right()); });
}

// Prints strings and values on one line, with spaces between them.
template <class... Parts>
void print(const Parts&... parts) {
  detail::api::print_line({detail::api::shown(parts)...});
}

// In debug mode, ends the launch with AssertionError and this message if the condition is zero.
template <class... Parts>
void assert_(detail::api::Condition condition, const Parts&... message) {
  detail::api::locate(condition.where);
  detail::api::fail_unless(condition.node, {detail::api::shown(message)...});
}

}  // namespace taichi_like
