#include "codegen/ir/type.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace taichi_like::ir {
namespace {

constexpr std::array<std::string_view, 13> kNames{"void", "u1",  "i8",  "i16", "i32", "i64", "u8",
                                                  "u16",  "u32", "u64", "f16", "f32", "f64"};

std::uint64_t low_bits(Type type) {
  return bit_width(type) == 64 ? ~std::uint64_t{0} : (std::uint64_t{1} << bit_width(type)) - 1;
}

std::uint64_t saturated(Type type, double value) {
  if (std::isnan(value)) return 0;
  const double limit = std::ldexp(1.0, bit_width(type) - (is_signed(type) ? 1 : 0));
  const std::uint64_t highest = low_bits(type) >> (is_signed(type) ? 1 : 0);
  if (value >= limit) return highest;
  if (value >= 0) return static_cast<std::uint64_t>(value);
  // Negative values wrap into unsigned types, as they do in generated code.
  const double lowest = is_signed(type) ? -limit : -std::ldexp(1.0, 63);
  return static_cast<std::uint64_t>(static_cast<std::int64_t>(std::max(value, lowest)));
}

}  // namespace

std::string_view name(Type type) { return kNames[static_cast<int>(type)]; }

std::optional<Type> type_named(std::string_view text) {
  const auto* found = std::ranges::find(kNames, text);
  if (found == kNames.end()) return std::nullopt;
  return static_cast<Type>(found - kNames.begin());
}

Constant Constant::of_bits(Type type, std::uint64_t word) { return {type, word & low_bits(type)}; }

Constant Constant::of_int(Type type, std::int64_t value) {
  // Going through double would round twice.
  if (type == Type::F32) return of_float(type, static_cast<float>(value));
  if (is_float(type)) return of_float(type, static_cast<double>(value));
  if (type == Type::U1) return {type, value != 0 ? 1U : 0U};
  return of_bits(type, static_cast<std::uint64_t>(value));
}

Constant Constant::of_float(Type type, double value) {
  switch (type) {
    case Type::U1:
      return {type, value != 0 ? 1U : 0U};
    case Type::F16:
      return {type, std::bit_cast<std::uint16_t>(static_cast<_Float16>(value))};
    case Type::F32:
      return {type, std::bit_cast<std::uint32_t>(static_cast<float>(value))};
    case Type::F64:
      return {type, std::bit_cast<std::uint64_t>(value)};
    default:
      return of_bits(type, saturated(type, value));
  }
}

std::int64_t Constant::as_int() const {
  const int unused = is_signed(type) ? 64 - bit_width(type) : 0;
  return static_cast<std::int64_t>(bits << unused) >> unused;
}

double Constant::as_float() const {
  switch (type) {
    case Type::F16:
      return static_cast<double>(std::bit_cast<_Float16>(static_cast<std::uint16_t>(bits)));
    case Type::F32:
      return std::bit_cast<float>(static_cast<std::uint32_t>(bits));
    case Type::F64:
      return std::bit_cast<double>(bits);
    default:
      return is_signed(type) ? static_cast<double>(as_int()) : static_cast<double>(bits);
  }
}

}  // namespace taichi_like::ir
