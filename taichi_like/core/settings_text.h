// Lenient parsers for values that users type. Each returns nothing for text that it cannot parse.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace taichi_like::detail {

// Lower case, without the spaces and quotes around it.
std::string normalized(std::string_view text);

// 1, true, on, yes and their opposites, from normalized text.
std::optional<bool> parse_flag(std::string_view text);

// A whole number, which may be written as "4.0".
std::optional<std::int64_t> parse_integer(std::string_view text);

// A number with a point or a comma, whatever the locale. "1,000" is ambiguous and is refused.
std::optional<double> parse_number(std::string_view text);

// The candidate that `name` is most likely a misspelling of; empty if none is close.
std::string_view closest_name(std::string_view name, std::span<const std::string_view> candidates);

}  // namespace taichi_like::detail
