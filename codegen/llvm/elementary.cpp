// Coefficients come highest power first. Those of exp and sin are minimax fits for the relative
// error.
#include "codegen/llvm/elementary.h"

#include <array>
#include <cmath>
#include <numbers>
#include <numeric>
#include <span>

#include "codegen/llvm/arithmetic.h"

namespace taichi_like::codegen {
namespace {

using Builder = llvm::IRBuilder<>;
using Numbers = std::span<const double>;
using ir::Op;

// (exp(r) - 1 - r) / r^2, for |r| <= ln(2) / 2.
constexpr std::array kExp32{0x1.6a2318p-10, 0x1.123a8ep-7, 0x1.5558f6p-5, 0x1.55549p-3,
                            0x1.fffffcp-2};
constexpr std::array kExp64{0x1.ad7f06922bf59p-26, 0x1.28ade73326a8fp-22, 0x1.71df264f860aep-19,
                            0x1.a01999942078ep-16, 0x1.a01a012993dccp-13, 0x1.6c16c18453fc7p-10,
                            0x1.1111111127f14p-7,  0x1.55555555507cap-5,  0x1.55555555554f9p-3,
                            0x1.000000000000ap-1};
constexpr std::array kLn2Parts32{0x1.62e43p-1, -0x1.05c61p-29};
constexpr std::array kLn2Parts64{0x1.62e42fefa39efp-1, 0x1.abc9e3b39803fp-56};

// (2 atanh(s) - 2 s - 2 s^3 / 3) / s^5, by Taylor's series in s^2. f32 needs the last four terms.
constexpr std::array kAtanh{2. / 23, 2. / 21, 2. / 19, 2. / 17, 2. / 15,
                            2. / 13, 2. / 11, 2. / 9,  2. / 7,  2. / 5};
constexpr std::array kTwoThirdsParts32{0x1.555556p-1, -0x1.555556p-26};
constexpr std::array kTwoThirdsParts64{0x1.5555555555555p-1, 0x1.5555555555555p-55};

// sin(r) / r and cos(r), in powers of r^2, for |r| a little above pi / 4.
constexpr std::array kSine{-0x1.992442p-13, 0x1.1106e6p-7, -0x1.555544p-3, 1.0};
constexpr std::array kCosine{0x1.99c45p-16, -0x1.6c0bacp-10, 0x1.55554ap-5, -0.5, 1.0};
// All positive, so that an angle of -0 keeps its sign.
constexpr std::array kQuarterTurnParts{0x1.921fb4p+0, 0x1.4442dp-24, 0x1.846988p-48};
constexpr double kLargestReducedAngle = 0x1p17;

Value* polynomial(Builder& b, Numbers coefficients, Value* x) {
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
Reduced reduce(Builder& b, Value* x, Numbers parts) {
  llvm::Type* type = x->getType();
  llvm::Type* bits = type->getWithNewType(b.getIntNTy(type->getScalarSizeInBits()));
  // Adding this rounds to an integer, which then lies in the lowest bits.
  Value* shifter = float_like(x, std::ldexp(1.5, type->getFPMantissaWidth() - 1));
  Value* shifted =
      b.CreateFMA(x, float_like(x, 1 / std::reduce(parts.begin(), parts.end())), shifter);
  Value* count = b.CreateFSub(shifted, shifter);
  for (const double part : parts) x = b.CreateFMA(count, float_like(x, -part), x);
  return {b.CreateSub(b.CreateBitCast(shifted, bits), b.CreateBitCast(shifter, bits)), x};
}

bool is_wide(Value* x) { return x->getType()->getScalarType()->isDoubleTy(); }

Value* magnitude_of(Builder& b, Value* x) {
  return b.CreateUnaryIntrinsic(llvm::Intrinsic::fabs, x);
}

// NaN passes through.
Value* clamp(Builder& b, Value* x, double low, double high) {
  x = b.CreateSelect(b.CreateFCmpOLT(float_like(x, high), x), float_like(x, high), x);
  return b.CreateSelect(b.CreateFCmpOGT(float_like(x, low), x), float_like(x, low), x);
}

// Gives `usual`, except in the lanes that `is_rare` marks.
Value* or_library(Builder& b, Value* usual, Value* is_rare, Library library) {
  Value* any_rare = usual->getType()->isVectorTy() ? b.CreateOrReduce(is_rare) : is_rare;
  llvm::BasicBlock* test = b.GetInsertBlock();
  const ValueList result = branch(
      b, any_rare, [&] { return ValueList{b.CreateSelect(is_rare, library(), usual)}; },
      [&] { return ValueList{usual}; });
  expect(test, false);
  return result.front();
}

Numbers ln2_for(Value* x) { return is_wide(x) ? kLn2Parts64 : kLn2Parts32; }
// Beyond this, exp is zero or infinite.
double exp_limit_for(Value* x) { return is_wide(x) ? 750 : 110; }

Value* exp_curve(Builder& b, Value* r) {
  return polynomial(b, is_wide(r) ? Numbers(kExp64) : Numbers(kExp32), r);
}

Value* power_of_two(Builder& b, Value* like, Value* exponent) {
  Value* field = b.CreateShl(exponent, like->getType()->getFPMantissaWidth() - 1);
  Value* power = b.CreateAdd(field, b.CreateBitCast(float_like(like, 1), field->getType()));
  return b.CreateBitCast(power, like->getType());
}

// Two factors, since one power of two could overflow where the result does not.
Value* times_power_of_two(Builder& b, Value* x, Value* exponent) {
  Value* half = b.CreateAShr(exponent, 1);
  for (Value* part : {half, b.CreateSub(exponent, half)})
    x = b.CreateFMul(x, power_of_two(b, x, part));
  return x;
}

Value* exponential(Builder& b, Value* x) {
  const auto [count, rest] =
      reduce(b, clamp(b, x, -exp_limit_for(x), exp_limit_for(x)), ln2_for(x));
  Value* curve = exp_curve(b, rest);
  Value* excess = b.CreateFMA(curve, b.CreateFMul(rest, rest), rest);
  return times_power_of_two(b, b.CreateFAdd(excess, float_like(x, 1)), count);
}

// (exp(x) - 1) / 4, which is finite wherever sinh is.
Value* quarter_expm1(Builder& b, Value* x) {
  const auto [count, rest] = reduce(b, clamp(b, x, -40, is_wide(x) ? 710.6 : 89.6), ln2_for(x));
  Value* curve = exp_curve(b, rest);
  Value* excess = b.CreateFMA(curve, b.CreateFMul(rest, rest), rest);
  Value* scale =
      power_of_two(b, x, b.CreateSub(count, llvm::ConstantInt::get(count->getType(), 2)));
  return b.CreateFMA(scale, excess, b.CreateFSub(scale, float_like(x, 0.25)));
}

// For expm1 and the hyperbolic functions.
Value* from_expm1(Builder& b, Op op, Value* x) {
  const auto number = [&](double value) { return float_like(x, value); };
  Value* size = magnitude_of(b, x);
  Value* result = nullptr;
  if (op == Op::Expm1) {
    result = b.CreateFMul(quarter_expm1(b, x), number(4));
  } else if (op == Op::Tanh) {
    Value* q = quarter_expm1(b, clamp(b, b.CreateFAdd(size, size), 0, 40));
    result = b.CreateBinaryIntrinsic(llvm::Intrinsic::copysign,
                                     b.CreateFDiv(q, b.CreateFAdd(q, number(0.5))), x);
  } else {
    // With e = exp(|x|), sinh is (e - 1) / 2 + (e - 1) / 2e, and cosh is 1 + (e - 1)^2 / 2e.
    Value* q = quarter_expm1(b, size);
    Value* half = b.CreateFAdd(q, q);
    Value* share = b.CreateFDiv(q, b.CreateFAdd(q, number(0.25)));
    if (op == Op::Cosh) return b.CreateFMA(half, share, number(1));
    result = b.CreateBinaryIntrinsic(llvm::Intrinsic::copysign,
                                     b.CreateFMA(share, number(0.5), half), x);
  }
  // A quarter of a tiny number would lose bits, and -0 its sign.
  return b.CreateSelect(b.CreateFCmpOLT(size, number(0x1p-60)), x, result);
}

// A number with twice the usual precision.
struct DoubleWord {
  Value* high;
  Value* low;
};

DoubleWord exact_product(Builder& b, Value* x, Value* y) {
  Value* high = b.CreateFMul(x, y);
  return {high, b.CreateFMA(x, y, b.CreateFNeg(high))};
}

DoubleWord exact_sum(Builder& b, Value* larger, Value* smaller) {
  Value* high = b.CreateFAdd(larger, smaller);
  return {high, b.CreateFSub(smaller, b.CreateFSub(high, larger))};
}

DoubleWord times(Builder& b, DoubleWord x, Value* y) {
  const auto [high, low] = exact_product(b, x.high, y);
  return {high, b.CreateFMA(x.low, y, low)};
}

// For a positive normal x = 2^e m. With s = (m - 1) / (m + 1), log(m) is 2 atanh(s).
DoubleWord precise_log(Builder& b, Value* x) {
  const auto number = [&](double value) { return float_like(x, value); };
  const auto add = [&](Value* first, Value* second) { return b.CreateFAdd(first, second); };
  llvm::Type* type = x->getType();
  llvm::Type* integer = type->getWithNewType(b.getIntNTy(type->getScalarSizeInBits()));
  const int fraction_bits = type->getFPMantissaWidth() - 1;
  Value* bits = b.CreateBitCast(x, integer);
  Value* exponent = b.CreateAShr(
      b.CreateSub(bits, b.CreateBitCast(number(std::numbers::sqrt2 / 2), integer)), fraction_bits);
  Value* m = b.CreateBitCast(b.CreateSub(bits, b.CreateShl(exponent, fraction_bits)), type);
  // AVX2 converts only 32-bit integers.
  Value* e = b.CreateSIToFP(b.CreateTrunc(exponent, type->getWithNewType(b.getInt32Ty())), type);

  Value* f = b.CreateFSub(m, number(1));
  Value* inverse = b.CreateFDiv(number(1), add(m, number(1)));
  Value* s = b.CreateFMul(f, inverse);
  Value* s_error =
      b.CreateFMul(b.CreateFMA(b.CreateFNeg(s), f, b.CreateFMA(s, number(-2), f)), inverse);
  const DoubleWord square = exact_product(b, s, s);
  const DoubleWord cube = times(b, square, s);
  const Numbers two_thirds = is_wide(x) ? kTwoThirdsParts64 : kTwoThirdsParts32;
  const DoubleWord cubic = times(b, cube, number(two_thirds[0]));
  Value* series = polynomial(b, Numbers(kAtanh).last(is_wide(x) ? kAtanh.size() : 4), square.high);
  Value* low =
      b.CreateFMA(cube.high, b.CreateFMA(series, square.high, number(two_thirds[1])), cubic.low);
  low = b.CreateFMA(s_error, b.CreateFMA(square.high, number(2), number(2)), low);

  const DoubleWord octaves = times(b, {number(ln2_for(x)[0]), number(ln2_for(x)[1])}, e);
  const DoubleWord leading = exact_sum(b, add(s, s), cubic.high);
  const DoubleWord total = exact_sum(b, octaves.high, leading.high);
  return exact_sum(b, total.high, add(low, add(add(octaves.low, leading.low), total.low)));
}

// Only the last addition rounds by much, so a result such as 3^2 is exact.
Value* precise_exp(Builder& b, DoubleWord x) {
  const double limit = exp_limit_for(x.high);
  Value* clamped = clamp(b, x.high, -limit, limit);
  Value* low = b.CreateSelect(b.CreateFCmpOEQ(clamped, x.high), x.low, float_like(x.low, 0));
  const Numbers ln2 = ln2_for(low);
  const auto [count, rest] = reduce(b, clamped, ln2.first(1));
  llvm::Type* type = low->getType();
  Value* octaves = b.CreateSIToFP(b.CreateTrunc(count, type->getWithNewType(b.getInt32Ty())), type);
  low = b.CreateFMA(octaves, float_like(low, -ln2[1]), low);
  const DoubleWord linear = exact_sum(b, float_like(low, 1), rest);
  Value* curve = exp_curve(b, rest);
  Value* tail = b.CreateFMA(curve, b.CreateFMul(rest, rest), linear.low);
  tail = b.CreateFMA(low, b.CreateFAdd(linear.high, tail), tail);
  return times_power_of_two(b, b.CreateFAdd(linear.high, tail), count);
}

}  // namespace

Value* emit_exponential(Builder& b, Op op, Value* x) {
  if (op == Op::Exp) return exponential(b, x);
  const bool is_built = op == Op::Expm1 || op == Op::Sinh || op == Op::Cosh || op == Op::Tanh;
  return is_built ? from_expm1(b, op, x) : nullptr;
}

Value* emit_power(Builder& b, Value* x, Value* y, Library library) {
  Value* zero = float_like(x, 0);
  Value* infinity = llvm::ConstantFP::getInfinity(x->getType());
  Value* usual = precise_exp(b, times(b, precise_log(b, x), y));
  Value* is_usual = b.CreateFCmpOGE(x, float_like(x, is_wide(x) ? 0x1p-1022 : 0x1p-126));
  is_usual = b.CreateAnd(is_usual, b.CreateFCmpOLT(x, infinity));
  is_usual = b.CreateAnd(is_usual, b.CreateFCmpOLT(magnitude_of(b, y), infinity));
  // Shading raises many zeros to a power.
  Value* vanishes = b.createIsFPClass(x, llvm::fcPosZero);
  vanishes = b.CreateAnd(vanishes, b.CreateFCmpOGT(y, zero));
  return or_library(b, b.CreateSelect(vanishes, zero, usual),
                    b.CreateNot(b.CreateOr(is_usual, vanishes)), library);
}

Value* emit_sine(Builder& b, Value* x, bool is_cosine, Library library) {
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
  Value* is_far = b.CreateFCmpOGT(magnitude_of(b, x), float_like(x, kLargestReducedAngle));
  return or_library(b, near, is_far, library);
}

}  // namespace taichi_like::codegen
