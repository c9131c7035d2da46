#include "taichi_like/lang/arithmetic.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <limits>

#include "taichi_like/lang/errors.h"
#include "taichi_like/lang/fusing.h"
#include "taichi_like/lang/overflow.h"
#include "taichi_like/lang/power.h"
#include "taichi_like/lang/weak.h"

namespace taichi_like::detail {
namespace {

using ir::Id;
using ir::Op;
using ir::Type;

enum class Accepts : std::uint8_t { kAny, kIntegers, kFloats, kAnyAsFloat };

struct Rule {
  std::string_view name;
  Op op;  // Nop where no single instruction does the job
  Accepts accepts;
};

// In the order of the enumerators.
constexpr std::array kUnaryRules{
    Rule{"-", Op::Neg, Accepts::kAny},
    Rule{"abs", Op::Abs, Accepts::kAny},
    Rule{"~", Op::Not, Accepts::kIntegers},
    Rule{"not", Op::Nop, Accepts::kIntegers},
    Rule{"popcnt", Op::PopCount, Accepts::kIntegers},
    Rule{"clz", Op::Clz, Accepts::kIntegers},
    Rule{"floor", Op::Floor, Accepts::kFloats},
    Rule{"ceil", Op::Ceil, Accepts::kFloats},
    Rule{"round", Op::Round, Accepts::kFloats},
    Rule{"sqrt", Op::Sqrt, Accepts::kAnyAsFloat},
    Rule{"rsqrt", Op::Rsqrt, Accepts::kAnyAsFloat},
    Rule{"exp", Op::Exp, Accepts::kAnyAsFloat},
    Rule{"log", Op::Log, Accepts::kAnyAsFloat},
    Rule{"sign", Op::Nop, Accepts::kAnyAsFloat},
    Rule{"isnan", Op::Nop, Accepts::kAnyAsFloat},
    Rule{"isinf", Op::Nop, Accepts::kAnyAsFloat},
};
static_assert(kUnaryRules.size() == static_cast<std::size_t>(Unary::kLibrary));

constexpr std::array kBinaryRules{
    Rule{"+", Op::Add, Accepts::kAny},
    Rule{"-", Op::Sub, Accepts::kAny},
    Rule{"*", Op::Mul, Accepts::kAny},
    Rule{"/", Op::Div, Accepts::kAnyAsFloat},
    Rule{"//", Op::FloorDiv, Accepts::kAny},
    Rule{"%", Op::Mod, Accepts::kAny},
    Rule{"raw_div", Op::Div, Accepts::kAny},
    Rule{"raw_mod", Op::Rem, Accepts::kAny},
    Rule{"**", Op::Nop, Accepts::kAny},
    Rule{"min", Op::Min, Accepts::kAny},
    Rule{"max", Op::Max, Accepts::kAny},
    Rule{"atan2", Op::Atan2, Accepts::kAnyAsFloat},
    Rule{"hypot", Op::Hypot, Accepts::kAnyAsFloat},
    Rule{"copysign", Op::Nop, Accepts::kAnyAsFloat},
    Rule{"&", Op::And, Accepts::kIntegers},
    Rule{"|", Op::Or, Accepts::kIntegers},
    Rule{"^", Op::Xor, Accepts::kIntegers},
    Rule{"<<", Op::Shl, Accepts::kIntegers},
    Rule{">>", Op::Shr, Accepts::kIntegers},
    Rule{"bit_shr", Op::Shr, Accepts::kIntegers},
    Rule{"and", Op::And, Accepts::kIntegers},
    Rule{"or", Op::Or, Accepts::kIntegers},
    Rule{"==", Op::Eq, Accepts::kAny},
    Rule{"!=", Op::Ne, Accepts::kAny},
    Rule{"<", Op::Lt, Accepts::kAny},
    Rule{"<=", Op::Le, Accepts::kAny},
    Rule{">", Op::Lt, Accepts::kAny},
    Rule{">=", Op::Le, Accepts::kAny},
};
static_assert(kBinaryRules.size() == static_cast<std::size_t>(Binary::kGreaterEqual) + 1);

template <typename Enum, typename Rules>
std::optional<Enum> named(const Rules& rules, std::string_view text) {
  const auto found = std::ranges::find(rules, text, &Rule::name);
  if (found == rules.end()) return std::nullopt;
  return static_cast<Enum>(found - rules.begin());
}

Rule rule_of(Unary unary) {
  const auto position = static_cast<std::size_t>(unary);
  if (unary < Unary::kLibrary) return kUnaryRules[position];
  const auto op = static_cast<Op>(position - kUnaryRules.size());
  return {ir::info(op).name, op, Accepts::kFloats};
}

// Checks an operand against the rule, and returns the type to convert it to.
Type admit(const KernelBuilder& kernel, const Rule& rule, const Value& operand) {
  const bool is_float = ir::is_float(operand.type);
  if (rule.accepts == Accepts::kIntegers && is_float) {
    type_error(
        fmt::format("'{}' takes integers, not {}: compare the value, or convert it with int()",
                    rule.name, describe(operand)));
  }
  if (rule.accepts == Accepts::kFloats && !is_float) {
    type_error(fmt::format("'{}' takes floats, not {}: convert the value with float()", rule.name,
                           describe(operand)));
  }
  return rule.accepts == Accepts::kAnyAsFloat && !is_float ? kernel.default_float() : operand.type;
}

Type unsigned_like(Type type) {
  switch (ir::bit_width(type)) {
    case 8:
      return Type::U8;
    case 16:
      return Type::U16;
    case 32:
      return Type::U32;
    case 64:
      return Type::U64;
    default:
      return type;
  }
}

// Tests the bits, so that no floating-point optimisation can change the answer.
Id classify(ir::Builder& ir, Unary op, Id value) {
  const Type type = ir.type(value);
  const Type bits = unsigned_like(type);
  const auto pattern = ir::Constant::of_float(type, std::numeric_limits<double>::infinity()).bits;
  const Id infinity = ir.constant(ir::Constant::of_bits(bits, pattern));
  const auto all_but_sign = (std::uint64_t{1} << (ir::bit_width(type) - 1)) - 1;
  const Id mask = ir.constant(ir::Constant::of_bits(bits, all_but_sign));
  const Id magnitude = ir.binary(Op::And, ir.bit_cast(bits, value), mask);
  return ir.binary(op == Unary::kIsNan ? Op::Lt : Op::Eq, infinity, magnitude);
}

Id sign(ir::Builder& ir, Id value) {
  const Type type = ir.type(value);
  const Id zero = ir.real(type, 0);
  const Id if_not_positive = ir.select(ir.binary(Op::Lt, value, zero), ir.real(type, -1), zero);
  return ir.select(ir.binary(Op::Lt, zero, value), ir.real(type, 1), if_not_positive);
}

// Reads the sign bit, so that -0 counts as negative.
Id copy_sign(ir::Builder& ir, Id value, Id source) {
  const Type bits = unsigned_like(ir.type(source));
  const Id top = ir.integer(bits, ir::bit_width(bits) - 1);
  const Id is_negative = ir.cast(Type::U1, ir.binary(Op::Shr, ir.bit_cast(bits, source), top));
  const Id size = ir.unary(Op::Abs, value);
  return ir.select(is_negative, ir.unary(Op::Neg, size), size);
}

// One entry of an operation whose operands already have the same type.
Id combine(ir::Builder& ir, Binary op, Op instruction, Id left, Id right) {
  const Type type = ir.type(left);
  if (op == Binary::kCopySign) return copy_sign(ir, left, right);
  if (op == Binary::kGreater || op == Binary::kGreaterEqual) std::swap(left, right);
  if (ir::is_float(type) && op == Binary::kRawModulo) return ir.binary(Op::Fmod, left, right);
  if (op == Binary::kLogicalShiftRight && ir::is_signed(type)) {
    const Type bits = unsigned_like(type);
    const Id shifted = ir.cast(bits, left);
    return ir.cast(type, ir.binary(Op::Shr, shifted, ir.cast(bits, right)));
  }
  const Id result = ir.binary(instruction, left, right);
  const bool divides = instruction == Op::Div || instruction == Op::Rem ||
                       instruction == Op::FloorDiv || instruction == Op::Mod;
  if (!divides || ir::is_float(type)) return result;
  return ir.poison(ir.cast(Type::U1, right), result,
                   {.texts = {"integer division or modulo by zero: test the divisor first"}});
}

// On a tie, min and max take the derivative of their second operand. The builder moves a constant
// operand there, so this restores the derivative that the written order implies.
Id with_tie_rule(ir::Builder& ir, Op op, Id first, Id second, Id combined) {
  if ((op != Op::Min && op != Op::Max) || !ir::is_float(ir.type(first)) ||
      !ir.module().constant(first)) {
    return combined;
  }
  const Id takes_first =
      op == Op::Min ? ir.binary(Op::Lt, first, second) : ir.binary(Op::Lt, second, first);
  return ir.tangent(combined, combined, ir.select(takes_first, first, second));
}

Value typed_unary(KernelBuilder& kernel, Unary op, const Value& operand) {
  ir::Builder& ir = kernel.ir();
  const Rule rule = rule_of(op);
  const Type admitted = admit(kernel, rule, operand);
  const Type type = op == Unary::kNegate ? counted(kernel, admitted) : admitted;
  const Value x = cast(kernel, operand, type);
  const auto each = [&](Type result, auto&& apply) {
    return generate(result, x.shape, [&](std::uint32_t k) { return apply(x.ids[k]); });
  };
  if (op == Unary::kSign) return each(type, [&](Id id) { return sign(ir, id); });
  if (op == Unary::kIsNan || op == Unary::kIsInf) {
    return each(Type::U1, [&](Id id) { return classify(ir, op, id); });
  }
  if (op == Unary::kLogicalNot || (type == Type::U1 && op == Unary::kLeadingZeros)) {
    return each(Type::U1, [&](Id id) { return ir.unary(Op::Not, ir.cast(Type::U1, id)); });
  }
  if (type == Type::U1 && op != Unary::kBitNot) return operand;
  Value result = each(type, [&](Id id) { return ir.unary(rule.op, id); });
  for (std::size_t k = 0; k < x.ids.size() && (op == Unary::kSqrt || op == Unary::kNegate); ++k) {
    const Term negated{operand.term(k).has_products() ? Term::Kind::kProducts : Term::Kind::kPlain};
    result.terms.push_back(op == Unary::kSqrt ? Term{Term::Kind::kRoot, x.ids[k]} : negated);
  }
  return result;
}

Shape shape_of(const Rule& rule, const Value& left, const Value& right) {
  if (left.shape.is_scalar()) return right.shape;
  if (right.shape.is_scalar() || right.shape == left.shape) return left.shape;
  return broadcast(left.shape, right.shape, fmt::format("'{}'", rule.name));
}

Value raise(KernelBuilder& kernel, const Value& base, const Value& exponent) {
  const Shape shape =
      shape_of(kBinaryRules[static_cast<std::size_t>(Binary::kPower)], base, exponent);
  const bool is_real = ir::is_float(exponent.type);
  const Type type = is_real ? promote(base.type, exponent.type) : counted(kernel, base.type);
  const Value converted = cast(kernel, base, type);
  Value result = as_products(
      power(kernel, converted, is_real ? cast(kernel, exponent, type) : exponent, shape));
  for (std::uint32_t k = 0; exponent.is_literal && k < shape.size(); ++k) {
    if (exponent.at(k) == kernel.ir().integer(exponent.type, 2))
      result.terms[k] = term_of(Op::Mul, converted.at(k), {}, converted.at(k), {});
  }
  return result;
}

Value typed_binary(KernelBuilder& kernel, Binary op, const Value& left, const Value& right) {
  ir::Builder& ir = kernel.ir();
  const Rule& rule = kBinaryRules[static_cast<std::size_t>(op)];
  const Shape shape = shape_of(rule, left, right);
  const Type left_type = admit(kernel, rule, left);
  const Type promoted = promote(left_type, admit(kernel, rule, right));
  const bool is_shift = rule.op == Op::Shl || rule.op == Op::Shr;
  const bool is_logical = op == Binary::kLogicalAnd || op == Binary::kLogicalOr;
  Type common = is_shift ? left_type : is_logical ? Type::U1 : promoted;
  if (is_shift || op < Binary::kMin) common = counted(kernel, common);
  const Type type = op >= Binary::kEqual ? Type::U1 : is_logical ? promoted : common;
  const Value a = cast(kernel, left, common);
  const Value b = cast(kernel, right, common);

  const auto entry = [&](std::uint32_t k) {
    const Term divisor = right.term(k);
    if (rule.op == Op::Div && left.is_literal && divisor.kind == Term::Kind::kRoot &&
        right.type == common && fuses(kernel, common) && a.at(k) == ir.real(common, 1)) {
      return ir.unary(Op::Rsqrt, divisor.first);
    }
    if (rule.op == Op::Add && ir::is_float(common))
      return add_terms(kernel, a.at(k), left.term(k), b.at(k), right.term(k));
    const Id combined = combine(ir, op, rule.op, a.at(k), b.at(k));
    if (kernel.debug()) report_overflow(kernel, rule.op, a.at(k), b.at(k), combined);
    return ir.cast(type, with_tie_rule(ir, rule.op, a.at(k), b.at(k), combined));
  };
  Value result = generate(type, shape, entry);
  for (std::uint32_t k = 0; ir::is_float(type) && op <= Binary::kMultiply && k < shape.size(); ++k)
    result.terms.push_back(term_of(rule.op, a.at(k), left.term(k), b.at(k), right.term(k)));
  return result;
}

}  // namespace

std::optional<Unary> unary_named(std::string_view text) {
  if (const auto listed = named<Unary>(kUnaryRules, text)) return listed;
  const auto op = ir::op_named(text);
  if (!op || ir::info(*op).math1 == nullptr) return std::nullopt;
  return static_cast<Unary>(kUnaryRules.size() + static_cast<std::size_t>(*op));
}

std::optional<Binary> binary_named(std::string_view text) {
  return named<Binary>(kBinaryRules, text);
}

Type counted(const KernelBuilder& kernel, Type type) {
  return type == Type::U1 ? kernel.default_integer() : type;
}

Value unary(KernelBuilder& kernel, Unary op, const Value& operand) {
  return weakly(kernel, [&](const Value& x) { return typed_unary(kernel, op, x); }, operand);
}

Value binary(KernelBuilder& kernel, Binary op, const Value& left, const Value& right) {
  const auto compute = [&](const Value& a, const Value& b) {
    return op == Binary::kPower ? raise(kernel, a, b) : typed_binary(kernel, op, a, b);
  };
  return weakly(kernel, compute, left, right);
}

std::array<Value, 2> frexp(KernelBuilder& kernel, const Value& value) {
  ir::Builder& ir = kernel.ir();
  admit(kernel, {"frexp", Op::Nop, Accepts::kFloats}, value);
  // Every f16 and f32 is a normal f64.
  constexpr int kFractionBits = 52;
  constexpr int kAllOnes = 0x7ff;
  constexpr int kExponentOfHalf = 1022;
  const auto number = [&](std::int64_t x) { return ir.integer(Type::I64, x); };
  Value exponents{Type::I32, value.shape, {}};
  Value fractions = generate(value.type, value.shape, [&](std::uint32_t k) {
    const Id wide = ir.cast(Type::F64, value.ids[k]);
    const Id bits = ir.bit_cast(Type::I64, wide);
    const Id high = ir.binary(Op::Shr, bits, number(kFractionBits));
    const Id field = ir.binary(Op::And, high, number(kAllOnes));
    const Id is_special = ir.binary(Op::Eq, ir.binary(Op::Rem, field, number(kAllOnes)), number(0));
    const Id exponent =
        ir.select(is_special, number(0), ir.binary(Op::Sub, field, number(kExponentOfHalf)));
    exponents.ids.push_back(ir.cast(Type::I32, exponent));
    const Id scaled = ir.binary(Op::Sub, bits, ir.binary(Op::Shl, exponent, number(kFractionBits)));
    const Id fraction = ir.bit_cast(Type::F64, scaled);
    // Bit operations have no derivative, so give the result the slope 2^-exponent explicitly.
    const Id power =
        ir.binary(Op::Max, ir.binary(Op::Sub, number(kExponentOfHalf + 1), exponent), number(0));
    const Id slope = ir.bit_cast(Type::F64, ir.binary(Op::Shl, power, number(kFractionBits)));
    return ir.cast(value.type, ir.tangent(fraction, fraction, ir.binary(Op::Mul, wide, slope)));
  });
  return {std::move(fractions), std::move(exponents)};
}

Value cast(KernelBuilder& kernel, const Value& value, Type type) {
  if (value.type == type) return {type, value.shape, value.ids};
  if (value.is_weak() && type == Type::F64) {
    kernel.variable_types().note_digits(value.wide);
    return digits_of(kernel, value);
  }
  return generate(type, value.shape,
                  [&](std::uint32_t k) { return kernel.ir().cast(type, value.ids[k]); });
}

Value bit_cast(KernelBuilder& kernel, const Value& value, Type type) {
  if (ir::bit_width(type) != ir::bit_width(value.type)) {
    type_error(fmt::format("bit_cast needs types of one width, but {} has {} bits and {} has {}",
                           ir::name(value.type), ir::bit_width(value.type), ir::name(type),
                           ir::bit_width(type)));
  }
  return generate(type, value.shape,
                  [&](std::uint32_t k) { return kernel.ir().bit_cast(type, value.ids[k]); });
}

Value truth(KernelBuilder& kernel, const Value& value, std::string_view what) {
  admit(kernel, {what, Op::Nop, Accepts::kIntegers}, value);
  return cast(kernel, value, Type::U1);
}

Value select(KernelBuilder& kernel, const Value& condition, const Value& if_true,
             const Value& if_false) {
  ir::Builder& ir = kernel.ir();
  const Shape shape =
      broadcast(condition.shape, broadcast(if_true.shape, if_false.shape, "select"), "select");
  const Value test = truth(kernel, condition, "select");
  const auto compute = [&](const Value& first, const Value& second) {
    const Type type = promote(first.type, second.type);
    const Value a = cast(kernel, first, type);
    const Value b = cast(kernel, second, type);
    return generate(type, shape,
                    [&](std::uint32_t k) { return ir.select(test.at(k), a.at(k), b.at(k)); });
  };
  return weakly(kernel, compute, if_true, if_false);
}

Value as_float(KernelBuilder& kernel, const Value& value) {
  return ir::is_float(value.type) ? value : cast(kernel, value, kernel.default_float());
}

}  // namespace taichi_like::detail
