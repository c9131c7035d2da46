// Scalar types and constants. Vectors and matrices exist only in the front ends.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

namespace taichi_like::ir {

enum class Type : std::uint8_t { Void, U1, I8, I16, I32, I64, U8, U16, U32, U64, F16, F32, F64 };

constexpr bool is_float(Type type) { return type >= Type::F16; }
constexpr bool is_integer(Type type) { return type >= Type::U1 && type <= Type::U64; }
constexpr bool is_signed(Type type) { return type >= Type::I8 && type <= Type::I64; }

constexpr int bit_width(Type type) {
  constexpr std::array kBits{0, 1, 8, 16, 32, 64, 8, 16, 32, 64, 16, 32, 64};
  return kBits[static_cast<int>(type)];
}

// Bytes in memory; a u1 takes one.
constexpr int byte_size(Type type) { return (bit_width(type) + 7) / 8; }

std::string_view name(Type type);
std::optional<Type> type_named(std::string_view text);

// A typed value. `bits` is its zero-extended bit pattern, which also serves as its argument word.
struct Constant {
  Type type = Type::Void;
  std::uint64_t bits = 0;

  // Wraps to an integer type, tests against zero for u1, rounds to a float type.
  static Constant of_int(Type type, std::int64_t value);
  // Rounds to a float type; truncates towards zero and saturates for an integer type.
  static Constant of_float(Type type, double value);
  // Truncates `word` to the width of the type.
  static Constant of_bits(Type type, std::uint64_t word);

  // An integer's value, sign-extended if its type is signed.
  std::int64_t as_int() const;
  // The value of any type, as the nearest double.
  double as_float() const;

  bool operator==(const Constant&) const = default;
};

}  // namespace taichi_like::ir
