#include "codegen/ir/simplify.h"

#include <cmath>
#include <limits>

#include "codegen/ir/bounds.h"

namespace taichi_like::ir {
namespace {

bool is(const Module& m, Id id, std::int64_t value) {
  return m.constant(id) == Constant::of_int(m.type(id), value);
}

// x / n * n + x % n is x: this undoes a flattened loop's index arithmetic in an address.
Id recombined(const Module& m, Id product, Id remainder) {
  if (m.op(product) != Op::Mul || m.op(remainder) != Op::Rem) return kNoId;
  const Id quotient = m.operand(product, 0);
  const Id whole = m.operand(remainder, 0);
  const Id divisor = m.operand(remainder, 1);
  const bool matches = m.integer(divisor).value_or(0) != 0 && m.operand(product, 1) == divisor &&
                       m.op(quotient) == Op::Div && m.operand(quotient, 0) == whole &&
                       m.operand(quotient, 1) == divisor;
  return matches ? whole : kNoId;
}

// Simplifies FloorDiv and Mod of an index of the form block * radix + position.
Id divide_digits(Builder& b, Op op, Id x, Id y) {
  const Module& m = b.module();
  const std::int64_t divisor = m.integer(y).value_or(0);
  if (divisor <= 0) return kNoId;
  if (upper_bound(m, x).value_or(divisor) < divisor)
    return op == Op::Mod ? x : b.integer(m.type(x), 0);
  const auto digits = as_two_digits(m, x);
  if (!digits || digits->radix % divisor != 0) return kNoId;
  const Id low = b.binary(op, digits->low, y);
  if (op == Op::Mod) return low;
  const Id high = b.binary(Op::Mul, digits->high, b.integer(m.type(x), digits->radix / divisor));
  return b.binary(Op::Add, high, low);
}

Id simplify_integer(Builder& b, Op op, Id x, Id y) {
  const Module& m = b.module();
  const Type type = m.type(x);
  if (op == Op::FloorDiv || op == Op::Mod) {
    if (const Id digit = divide_digits(b, op, x, y); digit != kNoId) return digit;
  }
  const bool both_scaled = m.op(x) == op && m.constant(y) && m.constant(m.operands(x).back());
  if (both_scaled && (op == Op::Add || op == Op::Mul)) {
    const Id inner = m.operand(x, 0);
    return b.binary(op, inner, b.binary(op, m.operand(x, 1), y));
  }
  switch (op) {
    case Op::Add:
      return is(m, y, 0) ? x : recombined(m, x, y);
    case Op::Sub:
      if (x == y) return b.integer(type, 0);
      return m.constant(y) ? b.binary(Op::Add, x, b.unary(Op::Neg, y)) : kNoId;
    case Op::Mul:
      if (is(m, y, 0)) return y;
      return is(m, y, 1) ? x : kNoId;
    case Op::Div:
    case Op::FloorDiv:
      if (is(m, y, 0)) return y;
      return is(m, y, 1) ? x : kNoId;
    case Op::Rem:
    case Op::Mod:
      return is(m, y, 0) || is(m, y, 1) ? b.integer(type, 0) : kNoId;
    case Op::And:
      if (is(m, y, 0)) return y;
      return x == y || is(m, y, -1) ? x : kNoId;
    case Op::Or:
      if (is(m, y, -1)) return y;
      return x == y || is(m, y, 0) ? x : kNoId;
    case Op::Xor:
    case Op::Shl:
    case Op::Shr:
      return is(m, y, 0) ? x : kNoId;
    case Op::Eq:
    case Op::Le:
      return x == y ? b.boolean(true) : kNoId;
    case Op::Ne:
      if (is(m, y, 0)) return b.cast(Type::U1, x);
      [[fallthrough]];
    case Op::Lt:
      return x == y ? b.boolean(false) : kNoId;
    default:
      return kNoId;
  }
}

// Multiplying by the reciprocal is faster, and exact when the divisor is a power of two.
Id divide_by_constant(Builder& b, Id x, Constant divisor) {
  int exponent = 0;
  const bool exact = std::fabs(std::frexp(divisor.as_float(), &exponent)) == 0.5;
  const int exponent_limit = divisor.type == Type::F16 ? 12 : 120;
  if (!std::isnormal(divisor.as_float()) || std::abs(exponent) > exponent_limit) return kNoId;
  if (!exact) return kNoId;
  return b.binary(Op::Mul, x, b.real(divisor.type, 1 / divisor.as_float()));
}

bool is_sum_of_squares(const Module& m, Id id) {
  constexpr int kMaxTerms = 4;
  for (int terms = 0; terms < kMaxTerms; ++terms, id = m.operand(id, 2)) {
    const Op op = m.op(id);
    if ((op != Op::Mul && op != Op::Fma) || m.operand(id, 0) != m.operand(id, 1)) return false;
    if (op == Op::Mul) return true;
  }
  return false;
}

// The least number whose correctly rounded root is at least `bound`, or if `strictly`, above it.
template <class Real>
double least_radicand(Real bound, bool strictly) {
  const auto reaches = [&](Real x) {
    return strictly ? std::sqrt(x) > bound : std::sqrt(x) >= bound;
  };
  Real square = bound * bound;
  while (reaches(square)) square = std::nextafter(square, Real{0});
  while (!reaches(square)) square = std::nextafter(square, std::numeric_limits<Real>::max());
  return square;
}

// A test of a norm against a constant needs no root, as in a search for neighbours.
Id compare_squares(Builder& b, Op op, Id x, Id y) {
  const Module& m = b.module();
  const Type type = m.type(x);
  const bool is_below = m.op(x) == Op::Sqrt;
  const Id root = is_below ? x : y;
  const double bound =
      m.constant(is_below ? y : x).value_or(Constant::of_float(type, 0)).as_float();
  if (m.op(root) != Op::Sqrt || type == Type::F16 || !(0x1p-40 < bound && bound < 0x1p40) ||
      !is_sum_of_squares(m, m.operand(root, 0)))
    return kNoId;
  const bool strictly = is_below == (op == Op::Le);
  const Id square = m.operand(root, 0);
  const Id least =
      b.real(type, type == Type::F32 ? least_radicand(static_cast<float>(bound), strictly)
                                     : least_radicand(bound, strictly));
  return is_below ? b.binary(Op::Lt, square, least) : b.binary(Op::Le, least, square);
}

// These identities are bit-exact, so a result never depends on whether an operand is a constant.
Id simplify_float(Builder& b, Op op, Id x, Id y) {
  const Module& m = b.module();
  switch (op) {
    case Op::Add:
      return m.constant(y) == Constant::of_float(m.type(y), -0.0) ? x : kNoId;
    case Op::Sub:
      return is(m, y, 0) ? x : kNoId;
    case Op::Mul:
      return is(m, y, 1) ? x : kNoId;
    case Op::Div:
      if (const auto divisor = m.constant(y)) return divide_by_constant(b, x, *divisor);
      return kNoId;
    case Op::Lt:
    case Op::Le:
      return compare_squares(b, op, x, y);
    default:
      return kNoId;
  }
}

Id simplify_select(Builder& b, Id condition, Id x, Id y) {
  const Module& m = b.module();
  if (x == y) return x;
  if (const auto known = m.integer(condition)) return *known != 0 ? x : y;
  if (m.op(condition) == Op::Not) return b.select(m.operand(condition, 0), y, x);
  if (m.type(x) != Type::U1) return kNoId;
  if (is(m, y, 0) || y == condition) return b.binary(Op::And, condition, x);
  if (is(m, x, 1) || x == condition) return b.binary(Op::Or, condition, y);
  if (is(m, x, 0)) return b.binary(Op::And, b.unary(Op::Not, condition), y);
  if (is(m, y, 1)) return b.binary(Op::Or, b.unary(Op::Not, condition), x);
  return kNoId;
}

Id simplify_cast(Builder& b, Type type, Id x) {
  const Module& m = b.module();
  if (m.type(x) == type) return x;
  if (m.op(x) != Op::Cast) return kNoId;
  const Id source = m.operand(x, 0);
  const Type from = m.type(source);
  const bool widened_integer =
      is_integer(from) && is_integer(m.type(x)) && bit_width(m.type(x)) >= bit_width(from);
  return from == type && (widened_integer || from == Type::U1) ? source : kNoId;
}

}  // namespace

Id simplify(Builder& builder, Op op, Type type, Ids operands) {
  const Module& m = builder.module();
  const Id x = operands.front();
  const Id y = operands.back();
  if (op == Op::Select) return simplify_select(builder, x, operands[1], y);
  if (op == Op::Tangent) return kNoId;
  if (op == Op::Fma) return is(m, operands[1], 1) ? builder.binary(Op::Add, x, y) : kNoId;
  if (op == Op::Cast) return simplify_cast(builder, type, x);
  if (op == Op::BitCast) return m.type(x) == type ? x : kNoId;
  if (operands.size() == 1) {
    return (op == Op::Not || op == Op::Neg) && m.op(x) == op ? m.operand(x, 0) : kNoId;
  }
  return is_float(m.type(x)) ? simplify_float(builder, op, x, y)
                             : simplify_integer(builder, op, x, y);
}

}  // namespace taichi_like::ir
