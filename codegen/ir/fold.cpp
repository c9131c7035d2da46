#include "codegen/ir/fold.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <compare>
#include <limits>

#include "codegen/errors.h"

namespace taichi_like::ir {
namespace {

double float_arithmetic(Op op, Type type, double a, double b) {
  if (info(op).math1) return info(op).math1(a);
  if (info(op).math2) return info(op).math2(a, b);
  const auto rounded = [&](double x) { return Constant::of_float(type, x).as_float(); };
  // clang-format off
  switch (op) {
    case Op::Neg:      return -a;
    case Op::Abs:      return std::fabs(a);
    case Op::Floor:    return std::floor(a);
    case Op::Ceil:     return std::ceil(a);
    case Op::Round:    return std::round(a);
    case Op::Sqrt:     return std::sqrt(a);
    case Op::Rsqrt:    return 1 / std::sqrt(a);
    case Op::Add:      return a + b;
    case Op::Sub:      return a - b;
    case Op::Mul:      return a * b;
    case Op::Div:      return a / b;
    case Op::FloorDiv: return std::floor(rounded(a / b));
    case Op::Mod:      return a - rounded(std::floor(rounded(a / b)) * b);
    case Op::Min:      return std::fmin(a, b);
    case Op::Max:      return std::fmax(a, b);
    default:           codegen::internal_error("no float folding for this opcode");
  }
  // clang-format on
}

Constant fused(Constant a, Constant b, Constant c) {
  if (a.type == Type::F64)
    return Constant::of_float(a.type, std::fma(a.as_float(), b.as_float(), c.as_float()));
  const auto narrow = [](Constant x) { return static_cast<float>(x.as_float()); };
  return Constant::of_float(a.type, std::fmaf(narrow(a), narrow(b), narrow(c)));
}

std::partial_ordering compare(Constant a, Constant b) {
  if (is_float(a.type)) return a.as_float() <=> b.as_float();
  return is_signed(a.type) ? a.as_int() <=> b.as_int() : a.bits <=> b.bits;
}

std::uint64_t divide(Op op, Constant a, Constant b) {
  const bool wants_quotient = op == Op::Div || op == Op::FloorDiv;
  if (b.bits == 0) return 0;
  if (!is_signed(a.type)) return wants_quotient ? a.bits / b.bits : a.bits % b.bits;
  const std::int64_t divisor = b.as_int();
  if (divisor == -1) return wants_quotient ? 0 - a.bits : 0;
  std::int64_t quotient = a.as_int() / divisor;
  std::int64_t remainder = a.as_int() % divisor;
  if ((op == Op::FloorDiv || op == Op::Mod) && remainder != 0 && (remainder ^ divisor) < 0) {
    quotient -= 1;
    remainder += divisor;
  }
  return static_cast<std::uint64_t>(wants_quotient ? quotient : remainder);
}

std::uint64_t integer_arithmetic(Op op, Constant a, Constant b) {
  const std::uint64_t shift = b.bits % std::max(bit_width(a.type), 32);
  // clang-format off
  switch (op) {
    case Op::Neg:      return 0 - a.bits;
    case Op::Abs:      return is_signed(a.type) && a.as_int() < 0 ? 0 - a.bits : a.bits;
    case Op::Not:      return ~a.bits;
    case Op::PopCount: return std::popcount(a.bits);
    case Op::Clz:      return std::countl_zero(a.bits) - (64 - bit_width(a.type));
    case Op::Add:      return a.bits + b.bits;
    case Op::Sub:      return a.bits - b.bits;
    case Op::Mul:      return a.bits * b.bits;
    case Op::Min:      return compare(a, b) < 0 ? a.bits : b.bits;
    case Op::Max:      return compare(a, b) < 0 ? b.bits : a.bits;
    case Op::And:      return a.bits & b.bits;
    case Op::Or:       return a.bits | b.bits;
    case Op::Xor:      return a.bits ^ b.bits;
    case Op::Shl:      return a.bits << shift;
    case Op::Shr:      return is_signed(a.type) ? a.as_int() >> shift : a.bits >> shift;
    case Op::Div: case Op::Rem: case Op::FloorDiv: case Op::Mod: return divide(op, a, b);
    default:           codegen::internal_error("no integer folding for this opcode");
  }
  // clang-format on
}

Constant convert(Type type, Constant value) {
  if (is_float(value.type)) return Constant::of_float(type, value.as_float());
  if (value.type == Type::U64 && is_float(type)) {
    return Constant::of_float(
        type, type == Type::F32 ? static_cast<float>(value.bits) : value.as_float());
  }
  return Constant::of_int(type, value.as_int());
}

}  // namespace

bool can_fold(Op op) { return op != Op::Rsqrt && (!is_library_call(op) || op == Op::Fmod); }

Constant fold(Op op, Type type, std::span<const Constant> operands) {
  const Constant a = operands.front();
  const Constant b = operands.back();
  // clang-format off
  switch (op) {
    case Op::Eq:      return Constant::of_int(type, compare(a, b) == 0);
    case Op::Ne:      return Constant::of_int(type, compare(a, b) != 0);
    case Op::Lt:      return Constant::of_int(type, compare(a, b) < 0);
    case Op::Le:      return Constant::of_int(type, compare(a, b) <= 0);
    case Op::Select:  return a.bits != 0 ? operands[1] : b;
    case Op::Fma:     return fused(a, operands[1], b);
    case Op::Cast:    return convert(type, a);
    case Op::Tangent: return a;
    case Op::BitCast: return {type, a.bits};
    default:          break;
  }
  // clang-format on
  if (!is_float(type)) return Constant::of_bits(type, integer_arithmetic(op, a, b));
  return Constant::of_float(type, float_arithmetic(op, type, a.as_float(), b.as_float()));
}

Constant identity_of(Op combine, Type type) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  // clang-format off
  switch (combine) {
    case Op::Mul: return Constant::of_int(type, 1);
    case Op::And: return Constant::of_int(type, -1);
    case Op::Min: return Constant::of_float(type, kInfinity);
    case Op::Max: return Constant::of_float(type, is_float(type) || is_signed(type) ? -kInfinity : 0);
    default:      return Constant::of_int(type, 0);
  }
  // clang-format on
}

}  // namespace taichi_like::ir
