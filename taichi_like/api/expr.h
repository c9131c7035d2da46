// The run-time values of a kernel: Expr, which is immutable, and Var and Ref, which can be
// assigned.
#pragma once

#include <new>
#include <type_traits>
#include <utility>

#include "taichi_like/api/trace.h"
#include "taichi_like/api/types.h"

namespace taichi_like {

template <class T>
class Expr;
template <class T>
class Ref;
template <class T>
class Var;

namespace detail::api {

// Gives the library access to the private Node inside each typed class.
struct Access {
  template <class Made>
  static Made make(Node node) {
    return Made(node);
  }
  template <class Made, class Storage>
  static Made make_field(const Storage& storage) {
    return Made(storage);
  }
  template <class Made, class MakeMember>
  static Made make_struct(const MakeMember& make_member) {
    return Made(make_member);
  }
  template <class Context>
  static const auto& state(const Context& context) {
    return context.state_;
  }
  // Returns a place as an xvalue, so that naming it or returning it by value runs its copy
  // constructor, which loads the value. For a prvalue, C++ would elide that copy.
  template <class Made>
  static Made&& place(Node node) {
    static_assert(sizeof(Made) == sizeof(Node));
    return std::move(*new (handle_storage()) Made(node));
  }
  template <class A>
  static auto node(const A& traced) {
    return traced.node_;
  }
  template <class Grid>
  static Node grid(const Grid& field_or_array) {
    return field_or_array.grid();
  }
  template <class A>
  static const auto& storage(const A& field_or_ndarray) {
    return field_or_ndarray.storage_;
  }
};

template <class T>
Expr<T> wrap(Node node) {
  return Access::make<Expr<T>>(node);
}

template <class A>
Node node_of(const A& operand) {
  if constexpr (Traced<A>) {
    return Access::node(operand);
  } else {
    return constant(kKindOf<A>, &operand);
  }
}

// The operand with entries of type Scalar.
template <class Scalar, class A>
Node node_as(const A& operand) {
  return convert(node_of(operand), kKindOf<Reshaped<A, Scalar>>);
}

// The same, for an operand that a forwarding reference deduced as A. Only a temporary may be fused
// with the next operation. A named value may not, or a function's result would depend on how its
// caller wrote the arguments.
template <class Scalar, class A>
Node written_as(const std::remove_cvref_t<A>& operand) {
  if constexpr (std::is_lvalue_reference_v<A> && Traced<std::remove_cvref_t<A>>) {
    return node_as<Scalar>(operand);
  } else {
    return convert_written(node_of(operand), type_of<Scalar>());
  }
}

// The operand as a T, by the rules of assignment.
template <class T, class A>
Node assigned(const A& operand) {
  static_assert(kKindOf<A>.rank == 0 || kKindOf<A>.has_shape_of(kKindOf<T>),
                "the value's shape is not that of its target");
  static_assert(kKindOf<T>.is_float() || !kKindOf<A>.is_float(),
                "a float would lose its fraction here: write cast<int>(value)");
  return convert(node_of(operand), kKindOf<T>);
}

// An index for `Axes` axes. The implicit conversion to it records the user's line.
template <int Axes>
struct Index {
  template <Operand A>
  // NOLINTNEXTLINE(google-explicit-constructor)
  Index(const A& index, Where where = Where::current()) {
    static_assert(!kKindOf<A>.is_float() && kKindOf<A>.rank < 2,
                  "an index is an integer or a vector of integers: write cast<int>(index)");
    static_assert(kKindOf<A>.size() == Axes, "wrong rank: give one index for each axis");
    locate(where);
    node = node_of(index);
  }
  Node node;
};

template <class T>
Node entry(Node whole, Index<1> k, bool assignable) {
  static_assert(kKindOf<T>.rank == 1, "only a vector takes [k]; a matrix takes (row, column)");
  return entry_of(whole, {k.node}, assignable);
}

template <class T>
Node entry(Node whole, Index<1> row, Index<1> column, bool assignable) {
  static_assert(kKindOf<T>.rank == 2, "only a matrix takes (row, column); a vector takes [k]");
  return entry_of(whole, {row.node, column.node}, assignable);
}

}  // namespace detail::api

// A number, vector or matrix that is known only when the kernel runs.
template <class T>
class Expr : public detail::api::TracedBase {
  static_assert(detail::api::Element<T>, "an element is a number, a Vector or a Matrix");
  using Index = detail::api::Index<1>;

 public:
  using Element = T;
  using Scalar = detail::api::ScalarOf<T>;

  // Converts a run-time value or a constant. A scalar fills a vector or a matrix.
  template <detail::api::Operand A>
  // NOLINTNEXTLINE(google-explicit-constructor)
  Expr(const A& value, detail::api::Where where = detail::api::Where::current())
      : node_((detail::api::locate(where), detail::api::assigned<T>(value))) {}
  Expr(const Expr& other) : node_(detail::api::snapshot(other.node_)) {}

  // An entry of a vector, or of a matrix. The indices may be run-time values.
  Expr<Scalar> operator[](Index k) const {
    return detail::api::wrap<Scalar>(detail::api::entry<T>(node_, k, false));
  }
  Expr<Scalar> operator()(Index row, Index column) const {
    return detail::api::wrap<Scalar>(detail::api::entry<T>(node_, row, column, false));
  }

  // These two exist only to give a helpful compile error.
  explicit operator bool() const {
    static_assert(detail::api::kNever<T>,
                  "a run-time value cannot decide a plain if, while or ?: since those run while "
                  "the kernel is built: use if_, while_, serial_for or select");
    return false;
  }
  Expr& operator=(const Expr&) {
    static_assert(detail::api::kNever<T>, "an Expr never changes: declare it as a Var");
    return *this;
  }

 private:
  friend struct detail::api::Access;
  friend class Ref<T>;
  friend class Var<T>;
  explicit Expr(detail::api::Node node) : node_(node) {}

  detail::api::Node node_;
};

// An assignable element of a field or an array, or an entry of one or of a Var, as in `x[i] = 0`. A
// copy, as in `auto old = x[i]` or a function's result, holds the value at that time and cannot be
// assigned. To return the element itself, declare the function `-> decltype(auto)`.
template <class T>
class Ref : public Expr<T> {
  using Index = detail::api::Index<1>;
  using Entry = Ref<detail::api::ScalarOf<T>>;

 public:
  Ref(const Ref&) = default;

  // Stores the value.
  template <detail::api::Operand A>
  void operator=(const A& value) && {
    detail::api::assign(this->node_, detail::api::assigned<T>(value));
  }
  void operator=(const Ref& value) && { detail::api::assign(this->node_, value.node_); }
  template <class A>
  void operator=(const A&) const& {
    static_assert(detail::api::kNever<A>,
                  "a named element is a copy: assign to x[i] itself, or declare a Var");
  }

  // An entry that can be assigned.
  Entry&& operator[](Index k) && {
    return detail::api::Access::place<Entry>(detail::api::entry<T>(this->node_, k, true));
  }
  Entry&& operator()(Index row, Index column) && {
    return detail::api::Access::place<Entry>(detail::api::entry<T>(this->node_, row, column, true));
  }
  auto operator[](Index k) const& { return Expr<T>::operator[](k); }
  auto operator()(Index row, Index column) const& { return Expr<T>::operator()(row, column); }

 private:
  friend struct detail::api::Access;
  explicit Ref(detail::api::Node node) : Expr<T>(node) {}
};

// A variable. One declared outside a parallel loop is shared by its iterations.
template <class T>
class Var : public Expr<T> {
  using Index = detail::api::Index<1>;
  using Entry = Ref<detail::api::ScalarOf<T>>;

 public:
  // Starts at the value, or at zero. A copy is a new variable.
  template <detail::api::Operand A = int>
  // NOLINTNEXTLINE(google-explicit-constructor)
  Var(const A& value = 0, detail::api::Where where = detail::api::Where::current())
      : Expr<T>((detail::api::locate(where),
                 detail::api::declare_variable(detail::api::assigned<T>(value)))) {}
  Var(const Var& other) : Expr<T>(detail::api::declare_variable(other.node_)) {}

  // Stores the value.
  template <detail::api::Operand A>
  Var& operator=(const A& value) {
    detail::api::assign(this->node_, detail::api::assigned<T>(value));
    return *this;
  }
  Var& operator=(const Var& value) { return operator= <Var>(value); }

  // An entry that can be assigned.
  Entry&& operator[](Index k) {
    return detail::api::Access::place<Entry>(detail::api::entry<T>(this->node_, k, true));
  }
  Entry&& operator()(Index row, Index column) {
    return detail::api::Access::place<Entry>(detail::api::entry<T>(this->node_, row, column, true));
  }
  auto operator[](Index k) const { return Expr<T>::operator[](k); }
  auto operator()(Index row, Index column) const { return Expr<T>::operator()(row, column); }
};

template <detail::api::Operand A>
Expr(const A&) -> Expr<detail::api::ElementOf<A>>;
template <detail::api::Operand A>
Var(const A&) -> Var<detail::api::ElementOf<A>>;

}  // namespace taichi_like
