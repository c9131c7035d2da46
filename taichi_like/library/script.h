// The small language in which the library's kernels are written. Types are chosen at run time, so
// one function serves every precision and both front ends. Nothing is fused unless it says so, and
// integers wrap silently, in debug mode too.
#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <memory>
#include <string>
#include <vector>

#include "taichi_like/lang/control.h"

namespace taichi_like::detail::library {

using ir::Type;

// While this lives, the functions below add code to the given kernel.
class Writing {
 public:
  explicit Writing(KernelBuilder& kernel);
  // For arithmetic on constants alone, which it evaluates.
  explicit Writing(ir::Builder& code);
  ~Writing();
  Writing(const Writing&) = delete;
  Writing& operator=(const Writing&) = delete;

 private:
  KernelBuilder* outer_kernel_;
  ir::Builder* outer_code_;
};

KernelBuilder& kernel();
ir::Builder& code();
bool on_gpu();
double number_of(ir::Id constant);

// A scalar, a vector or a matrix. A C++ number takes the type of the operand that it meets.
class Expr {
 public:
  // NOLINTBEGIN(google-explicit-constructor)
  Expr(const Value& value) : value_{value.type, value.shape, value.ids} {}
  Expr(int number);
  Expr(std::int64_t number);
  Expr(double number);
  // NOLINTEND(google-explicit-constructor)
  explicit Expr(ir::Id id) : Expr(Value::scalar(code().type(id), id)) {}

  const Value& value() const { return value_; }
  ir::Id id() const { return value_.ids[0]; }
  Type type() const { return value_.type; }
  int size() const { return static_cast<int>(value_.ids.size()); }

  // Entry k, counted row by row.
  Expr operator[](int k) const { return Expr(value_.at(k)); }
  // A vector of `count` entries.
  Expr slice(int first, int count) const;
  Expr to(Type type) const;
  Expr bits(Type type) const;

 private:
  Value value_;
};

// A vector of all the parts' entries, in their common type.
Expr join(const std::vector<Expr>& parts);
// The vector whose entry k is `entry(k)`.
Expr vector_of(int size, const std::function<Expr(int)>& entry);

Expr apply(ir::Op op, const Expr& operand);
Expr apply(ir::Op op, const Expr& left, const Expr& right);
Expr select(const Expr& condition, const Expr& if_true, const Expr& if_false);
// a * b + c, rounded once.
Expr fma(const Expr& a, const Expr& b, const Expr& c);
// The same, but rounded twice without fast math.
Expr multiply_add(const Expr& a, const Expr& b, const Expr& c);
// Combines the entries in order.
Expr fold(ir::Op op, const Expr& value);
// The same value, with no derivative.
Expr detach(const Expr& value);
// `value`, with the derivative of `change`.
Expr with_derivative(const Expr& value, const Expr& change);

// clang-format off
inline Expr operator-(const Expr& a) { return apply(ir::Op::Neg, a); }
inline Expr operator~(const Expr& a) { return apply(ir::Op::Not, a); }
inline Expr operator+(const Expr& a, const Expr& b) { return apply(ir::Op::Add, a, b); }
inline Expr operator-(const Expr& a, const Expr& b) { return apply(ir::Op::Sub, a, b); }
inline Expr operator*(const Expr& a, const Expr& b) { return apply(ir::Op::Mul, a, b); }
inline Expr operator/(const Expr& a, const Expr& b) { return apply(ir::Op::Div, a, b); }
inline Expr operator%(const Expr& a, const Expr& b) { return apply(ir::Op::Rem, a, b); }
inline Expr operator&(const Expr& a, const Expr& b) { return apply(ir::Op::And, a, b); }
inline Expr operator|(const Expr& a, const Expr& b) { return apply(ir::Op::Or, a, b); }
inline Expr operator^(const Expr& a, const Expr& b) { return apply(ir::Op::Xor, a, b); }
inline Expr operator<<(const Expr& a, const Expr& b) { return apply(ir::Op::Shl, a, b.to(a.type())); }
inline Expr operator>>(const Expr& a, const Expr& b) { return apply(ir::Op::Shr, a, b.to(a.type())); }
inline Expr operator<(const Expr& a, const Expr& b) { return apply(ir::Op::Lt, a, b); }
inline Expr operator<=(const Expr& a, const Expr& b) { return apply(ir::Op::Le, a, b); }
inline Expr operator>(const Expr& a, const Expr& b) { return b < a; }
inline Expr operator>=(const Expr& a, const Expr& b) { return b <= a; }
inline Expr equal(const Expr& a, const Expr& b) { return apply(ir::Op::Eq, a, b); }
inline Expr unequal(const Expr& a, const Expr& b) { return apply(ir::Op::Ne, a, b); }
inline Expr min(const Expr& a, const Expr& b) { return apply(ir::Op::Min, a, b); }
inline Expr max(const Expr& a, const Expr& b) { return apply(ir::Op::Max, a, b); }
inline Expr abs(const Expr& a) { return apply(ir::Op::Abs, a); }
inline Expr sqrt(const Expr& a) { return apply(ir::Op::Sqrt, a); }
inline Expr count_bits(const Expr& a) { return apply(ir::Op::PopCount, a).to(Type::I32); }
inline Expr all(const Expr& a) { return fold(ir::Op::And, a); }
inline Expr any(const Expr& a) { return fold(ir::Op::Or, a); }
// clang-format on

// Like min and max, but one instruction on every target, since a NaN just gives `b`.
Expr lesser(const Expr& a, const Expr& b);
Expr greater(const Expr& a, const Expr& b);
Expr dot(const Expr& a, const Expr& b);
Expr cross(const Expr& a, const Expr& b);
// a / b, or 0 where b is 0. Its derivative is finite there too.
Expr quotient(const Expr& a, const Expr& b);
// The Euclidean norm, whose derivative at zero is zero.
Expr length(const Expr& vector);

// A variable, an element of an array, or a part of either. A copy names the same place.
class Ref {
 public:
  Ref(const Ref&) = default;

  operator Expr() const;  // NOLINT(google-explicit-constructor)
  Expr get() const { return *this; }
  void operator=(const Expr& value) const;
  void operator=(const Ref& value) const { *this = value.get(); }
  void operator+=(const Expr& value) const { *this = *this + value; }
  // Combines atomically, and returns the old value.
  Expr atomic(ir::Op op, const Expr& value) const;
  // One entry. Nothing checks the index.
  Ref operator[](const Expr& k) const;

 private:
  friend class Array;
  friend Ref zeroed(Type, int);
  friend Ref unset(Type, int);
  friend Ref var(const Expr&);
  Ref(Type type, Shape shape, ir::Id local);

  Type type_;
  Shape shape_;
  ir::Id local_;  // kNoId for an element
  ir::BufferId buffer_ = 0;
  ir::Values indices_;
  ir::Id first_;  // component
};

Ref var(const Expr& initial);
// Variables of `count` scalars. An unset one must be written before it is read.
Ref zeroed(Type type, int count);
Ref unset(Type type, int count);

using Body = std::function<void()>;
using IndexedBody = std::function<void(const Expr&)>;

// A field, an array argument or a shared array. Indices count from zero, whatever its offset.
class Array {
 public:
  explicit Array(const Grid& grid) : grid_(grid) {}

  Type type() const { return buffer().type; }
  Expr extent(std::uint32_t axis = 0) const { return Expr(code().extent(grid_.buffer, axis)); }
  Ref operator[](const Expr& index) const;
  // A parallel loop over an array argument's indices.
  void for_each(const IndexedBody& body) const;
  // Removes the range checks, for indices that the library itself has made.
  Array trusted() const;

 private:
  const ir::Buffer& buffer() const { return code().module().buffer(grid_.buffer); }

  Grid grid_;
};

Array use(const std::shared_ptr<Field>& field, const std::string& name);
Array shared(Type type, const std::vector<std::int64_t>& shape);

void if_(const Expr& condition, const Body& then, const Body& otherwise = {});
void while_(const std::function<Expr()>& test, const Body& body);
void serial_for(const Expr& begin, const Expr& end, const IndexedBody& body);
// Over [0, count). If `count` is a vector, so is the index. `block` is the size of a GPU block.
void parallel_for(const Expr& count, const IndexedBody& body, std::uint32_t block = 0);
// Unless the condition holds, reports a fault whose text has `value` between the two parts.
void check(const Expr& holds, std::string before, const Expr& value, std::string after);
Expr simt(ir::SimtKind kind, const std::vector<Expr>& operands = {});
// Gives each entry, of any type, from another lane of the warp.
Expr shuffle(ir::SimtKind kind, const Expr& mask, const Expr& value, const Expr& lane);
void set_results(const Expr& values);

// The open loops of a query, between whose start and end a front end writes the user's code.
struct Nest {
  Value index;
  Loop outermost;  // for `break`
  Loop innermost;  // for `continue`
  int conditions = 0;

  // Opens a branch inside the innermost loop.
  void only_if(const Expr& condition);
  // Closes the branches and both loops.
  void close(KernelBuilder& kernel) const;
};

}  // namespace taichi_like::detail::library
