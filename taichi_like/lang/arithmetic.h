// Element-wise operations on scalars, vectors and matrices, with type promotion and broadcasting.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

#include "taichi_like/lang/kernel_builder.h"

namespace taichi_like::detail {

// clang-format off
enum class Unary : std::uint8_t {
  kNegate, kAbs, kBitNot, kLogicalNot, kPopCount, kLeadingZeros, kFloor, kCeil, kRound, kSqrt,
  kRsqrt, kExp, kLog, kSign, kIsNan, kIsInf,
  kLibrary,  // plus an opcode, for every other math library function; see unary_named
};

enum class Binary : std::uint8_t {
  kAdd, kSubtract, kMultiply, kDivide, kFloorDivide, kModulo, kRawDivide, kRawModulo, kPower,
  kMin, kMax, kAtan2, kHypot, kCopySign, kBitAnd, kBitOr, kBitXor, kShiftLeft, kShiftRight,
  kLogicalShiftRight, kLogicalAnd, kLogicalOr, kEqual, kNotEqual, kLess, kLessEqual, kGreater,
  kGreaterEqual,
};
// clang-format on

// The operation that users write as `text`, such as "sqrt" or "//".
std::optional<Unary> unary_named(std::string_view text);
std::optional<Binary> binary_named(std::string_view text);

Value unary(KernelBuilder& kernel, Unary op, const Value& operand);
Value binary(KernelBuilder& kernel, Binary op, const Value& left, const Value& right);

// A fraction of magnitude in [0.5, 1) and an i32 exponent, with value = fraction * 2^exponent.
// Zeros, infinities and NaNs stay as they are, with the exponent 0.
std::array<Value, 2> frexp(KernelBuilder& kernel, const Value& value);

// The type that an operand has in arithmetic: a u1 becomes the default integer.
ir::Type counted(const KernelBuilder& kernel, ir::Type type);

// Converts each entry, truncating from float to integer. Even if the type is unchanged, the result
// is not weak (see weak.h), and no later operation fuses with it.
Value cast(KernelBuilder& kernel, const Value& value, ir::Type type);
// Reads the bits of each entry as a type of the same width.
Value bit_cast(KernelBuilder& kernel, const Value& value, ir::Type type);
// Whether each entry is nonzero, as u1. `what` names the operation if floats are refused.
Value truth(KernelBuilder& kernel, const Value& value, std::string_view what);
// Chooses entry by entry between two values. Unlike conditional(), it evaluates both.
Value select(KernelBuilder& kernel, const Value& condition, const Value& if_true,
             const Value& if_false);
// The value itself if it has a float type, else its conversion to the default one.
Value as_float(KernelBuilder& kernel, const Value& value);

}  // namespace taichi_like::detail
