#include "taichi_like/lang/power.h"

#include <cmath>

namespace taichi_like::detail {
namespace {

using ir::Id;
using ir::Op;
using ir::Type;

// Above this exponent, repeated multiplication is less accurate than the library's pow.
constexpr double kLargestUnrolledFloatExponent = 16;

Id one(ir::Builder& ir, Type type) { return ir.integer(type, 1); }

Id reciprocal(ir::Builder& ir, Id value) {
  return ir.binary(Op::Div, one(ir, ir.type(value)), value);
}

Id unrolled_power(ir::Builder& ir, Id base, std::uint64_t exponent) {
  Id result = ir::kNoId;
  for (; exponent != 0; exponent >>= 1) {
    if (exponent & 1) result = result == ir::kNoId ? base : ir.binary(Op::Mul, result, base);
    if (exponent > 1) base = ir.binary(Op::Mul, base, base);
  }
  return result == ir::kNoId ? one(ir, ir.type(base)) : result;
}

// Exponentiation by squaring, in a run-time loop. `exponent` is unsigned.
Id looped_power(ir::Builder& ir, Id base, Id exponent) {
  const Type bits = ir.type(exponent);
  const Id loop = ir.begin_while(ir::Values{one(ir, ir.type(base)), base, exponent});
  const Id result = ir::Builder::argument(loop, 0);
  const Id square = ir::Builder::argument(loop, 1);
  const Id rest = ir::Builder::argument(loop, 2);
  ir.begin_while_body(ir.cast(Type::U1, rest), ir::Values{result, square, rest});
  const Id is_odd = ir.cast(Type::U1, ir.binary(Op::And, rest, one(ir, bits)));
  const ir::Values nexts{ir.select(is_odd, ir.binary(Op::Mul, result, square), result),
                         ir.binary(Op::Mul, square, square),
                         ir.binary(Op::Shr, rest, one(ir, bits))};
  return ir.end_loop(nexts)[0];
}

Id integer_power(KernelBuilder& kernel, Id base, Id exponent) {
  ir::Builder& ir = kernel.ir();
  const Type type = ir.type(exponent);
  Id is_negative = ir.boolean(false);
  Id magnitude = exponent;
  const bool is_wide = ir::bit_width(type) == 64;
  if (ir::is_signed(type)) {
    is_negative = ir.binary(Op::Lt, exponent, ir.integer(type, 0));
    magnitude = ir.unary(Op::Abs, ir.cast(is_wide ? Type::I64 : Type::I32, exponent));
  }
  magnitude = ir.cast(is_wide ? Type::U64 : Type::U32, magnitude);
  const auto known = ir.module().constant(magnitude);
  const Id result =
      known ? unrolled_power(ir, base, known->bits) : looped_power(ir, base, magnitude);
  if (ir.module().integer(is_negative) == 0) return result;
  if (ir::is_float(ir.type(base))) return ir.select(is_negative, reciprocal(ir, result), result);
  // 1 and -1 are their own reciprocals.
  const Id size = ir::is_signed(ir.type(base)) ? ir.unary(Op::Abs, base) : base;
  const Id is_unit = ir.binary(Op::Eq, size, one(ir, ir.type(base)));
  const Id is_whole = ir.binary(Op::Or, ir.unary(Op::Not, is_negative), is_unit);
  return ir.poison(
      is_whole, ir.select(is_whole, result, ir.integer(ir.type(base), 0)),
      {.texts = {
           "an integer cannot be raised to a negative power: convert the base with float()"}});
}

Id float_power(KernelBuilder& kernel, Id base, Id exponent) {
  ir::Builder& ir = kernel.ir();
  const auto known = ir.module().constant(exponent);
  if (!known) return ir.binary(Op::Pow, base, exponent);
  const double value = known->as_float();
  const double magnitude = std::abs(value);
  const bool is_exact = value == 0 || value == 1 || value == 2 || value == -1;
  const bool is_small_half =
      magnitude <= kLargestUnrolledFloatExponent && 2 * magnitude == std::floor(2 * magnitude);
  if (!is_exact && !(kernel.fast_math() && is_small_half))
    return ir.binary(Op::Pow, base, exponent);
  if (value == -0.5) return ir.unary(Op::Rsqrt, base);
  if (value == 0.5) return ir.unary(Op::Sqrt, base);
  Id result = unrolled_power(ir, base, static_cast<std::uint64_t>(magnitude));
  if (magnitude != std::floor(magnitude)) {
    result = ir.binary(Op::Mul, result, ir.unary(Op::Sqrt, base));
  }
  return value < 0 ? reciprocal(ir, result) : result;
}

}  // namespace

Value power(KernelBuilder& kernel, const Value& base, const Value& exponent, Shape shape) {
  ir::Builder& ir = kernel.ir();
  if (ir::is_integer(exponent.type)) {
    const Type working = base.type == Type::U1 ? Type::I32 : base.type;
    return generate(base.type, shape, [&](std::uint32_t k) {
      return ir.cast(base.type,
                     integer_power(kernel, ir.cast(working, base.at(k)), exponent.at(k)));
    });
  }
  const Type type = promote(base.type, exponent.type);
  return generate(type, shape, [&](std::uint32_t k) {
    const Id converted = ir.cast(type, base.at(k));
    return float_power(kernel, converted, ir.cast(type, exponent.at(k)));
  });
}

}  // namespace taichi_like::detail
