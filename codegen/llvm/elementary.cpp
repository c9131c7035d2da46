// The coefficients are minimax fits for the relative error, highest power first.
#include "codegen/llvm/elementary.h"

#include <array>
#include <cmath>
#include <span>

#include "codegen/llvm/arithmetic.h"

namespace taichi_like::codegen {
namespace {

// (exp(r) - 1 - r) / r^2, for |r| <= ln(2) / 2.
constexpr std::array kExp32{0x1.6a2318p-10, 0x1.123a8ep-7, 0x1.5558f6p-5, 0x1.55549p-3,
                            0x1.fffffcp-2};
constexpr std::array kExp64{0x1.ad7f06922bf59p-26, 0x1.28ade73326a8fp-22, 0x1.71df264f860aep-19,
                            0x1.a01999942078ep-16, 0x1.a01a012993dccp-13, 0x1.6c16c18453fc7p-10,
                            0x1.1111111127f14p-7,  0x1.55555555507cap-5,  0x1.55555555554f9p-3,
                            0x1.000000000000ap-1};
constexpr std::array kLn2Parts32{0x1.62e43p-1, -0x1.05c61p-29};
constexpr std::array kLn2Parts64{0x1.62e42fefa39efp-1, 0x1.abc9e3b39803fp-56};

// sin(r) / r and cos(r), in powers of r^2, for |r| a little above pi / 4.
constexpr std::array kSine{-0x1.992442p-13, 0x1.1106e6p-7, -0x1.555544p-3, 1.0};
constexpr std::array kCosine{0x1.99c45p-16, -0x1.6c0bacp-10, 0x1.55554ap-5, -0.5, 1.0};
// All positive, so that an angle of -0 keeps its sign.
constexpr std::array kQuarterTurnParts{0x1.921fb4p+0, 0x1.4442dp-24, 0x1.846988p-48};
constexpr double kLargestReducedAngle = 0x1p17;

Value* polynomial(llvm::IRBuilder<>& b, std::span<const double> coefficients, Value* x) {
  Value* sum = float_like(x, coefficients.front());
  for (const double next : coefficients.subspan(1)) sum = b.CreateFMA(sum, x, float_like(x, next));
  return sum;
}

// x = count * period + rest.
struct Reduced {
  Value* count;  // an integer as wide as x
  Value* rest;
};

// The period is given as a sum of parts, so that the rest is accurate when it is tiny.
Reduced reduce(llvm::IRBuilder<>& b, Value* x, std::span<const double> parts) {
  llvm::Type* type = x->getType();
  llvm::Type* bits = type->getWithNewType(b.getIntNTy(type->getScalarSizeInBits()));
  // Adding this rounds to an integer, which then lies in the lowest bits.
  Value* shifter = float_like(x, std::ldexp(1.5, type->getFPMantissaWidth() - 1));
  Value* shifted = b.CreateFMA(x, float_like(x, 1 / (parts[0] + parts[1])), shifter);
  Value* count = b.CreateFSub(shifted, shifter);
  for (const double part : parts) x = b.CreateFMA(count, float_like(x, -part), x);
  return {b.CreateSub(b.CreateBitCast(shifted, bits), b.CreateBitCast(shifter, bits)), x};
}

}  // namespace

Value* emit_exp(llvm::IRBuilder<>& b, Value* x) {
  using Span = std::span<const double>;
  const bool is_wide = x->getType()->getScalarType()->isDoubleTy();
  // Beyond these the result is zero or infinite. NaN passes through.
  Value* high = float_like(x, is_wide ? 750 : 110);
  Value* low = b.CreateFNeg(high);
  x = b.CreateSelect(b.CreateFCmpOLT(high, x), high, x);
  x = b.CreateSelect(b.CreateFCmpOGT(low, x), low, x);
  const auto [count, rest] = reduce(b, x, is_wide ? kLn2Parts64 : kLn2Parts32);
  Value* curve = polynomial(b, is_wide ? Span(kExp64) : Span(kExp32), rest);
  Value* result =
      b.CreateFAdd(b.CreateFMA(curve, b.CreateFMul(rest, rest), rest), float_like(x, 1));
  // Two factors, since one power of two could overflow where the result does not.
  Value* half = b.CreateAShr(count, 1);
  for (Value* exponent : {half, b.CreateSub(count, half)}) {
    Value* field = b.CreateShl(exponent, x->getType()->getFPMantissaWidth() - 1);
    Value* power = b.CreateAdd(field, b.CreateBitCast(float_like(x, 1), field->getType()));
    result = b.CreateFMul(result, b.CreateBitCast(power, x->getType()));
  }
  return result;
}

Value* emit_sine(llvm::IRBuilder<>& b, Value* x, bool is_cosine,
                 llvm::function_ref<Value*()> library) {
  auto [quarters, rest] = reduce(b, x, kQuarterTurnParts);
  Value* square = b.CreateFMul(rest, rest);
  Value* sine = b.CreateFMul(rest, polynomial(b, kSine, square));
  Value* cosine = polynomial(b, kCosine, square);
  Value* is_odd = b.CreateIsNotNull(b.CreateAnd(quarters, 1));
  Value* magnitude =
      is_cosine ? b.CreateSelect(is_odd, sine, cosine) : b.CreateSelect(is_odd, cosine, sine);
  if (is_cosine) quarters = b.CreateAdd(quarters, llvm::ConstantInt::get(quarters->getType(), 1));
  Value* sign = b.CreateShl(b.CreateAnd(quarters, 2), 30);
  Value* near =
      b.CreateBitCast(b.CreateXor(b.CreateBitCast(magnitude, sign->getType()), sign), x->getType());

  Value* is_far = b.CreateFCmpOGT(b.CreateUnaryIntrinsic(llvm::Intrinsic::fabs, x),
                                  float_like(x, kLargestReducedAngle));
  Value* any_far = x->getType()->isVectorTy() ? b.CreateOrReduce(is_far) : is_far;
  llvm::BasicBlock* test = b.GetInsertBlock();
  const ValueList result = branch(
      b, any_far, [&] { return ValueList{b.CreateSelect(is_far, library(), near)}; },
      [&] { return ValueList{near}; });
  expect(test, false);
  return result.front();
}

}  // namespace taichi_like::codegen
