#include "taichi_like/core/settings_text.h"

#include <algorithm>
#include <charconv>
#include <numeric>
#include <utility>
#include <vector>

namespace taichi_like::detail {
namespace {

template <typename Number>
std::optional<Number> parse_whole_text(std::string_view text) {
  if (text.starts_with('+')) text.remove_prefix(1);
  Number value{};
  const char* const first = std::to_address(text.begin());
  const auto [end, error] = std::from_chars(first, first + text.size(), value);
  if (error != std::errc() || end != first + text.size()) return std::nullopt;
  return value;
}

std::size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    std::size_t diagonal = row[0]++;
    for (std::size_t i = 1; i < row.size(); ++i) {
      const std::size_t replaced = diagonal + (letter == to[i - 1] ? 0 : 1);
      diagonal = std::exchange(row[i], std::min({replaced, row[i] + 1, row[i - 1] + 1}));
    }
  }
  return row.back();
}

}  // namespace

std::string normalized(std::string_view text) {
  constexpr std::string_view kPadding = " \t\r\n'\"";
  const std::size_t first = text.find_first_not_of(kPadding);
  if (first == std::string_view::npos) return "";
  std::string result(text.substr(first, text.find_last_not_of(kPadding) + 1 - first));
  for (char& letter : result) {
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
  }
  return result;
}

std::optional<bool> parse_flag(std::string_view text) {
  if (text == "1" || text == "true" || text == "on" || text == "yes") return true;
  if (text == "0" || text == "false" || text == "off" || text == "no") return false;
  return std::nullopt;
}

std::optional<std::int64_t> parse_integer(std::string_view text) {
  if (text.ends_with(".0")) text.remove_suffix(2);
  return parse_whole_text<std::int64_t>(text);
}

std::optional<double> parse_number(std::string_view text) {
  std::string with_point(text);
  if (const std::size_t comma = text.find(','); comma != std::string_view::npos) {
    if (text.size() - comma == 4 && !text.starts_with("0,")) return std::nullopt;
    with_point[comma] = '.';
  }
  return parse_whole_text<double>(with_point);
}

std::string_view closest_name(std::string_view name, std::span<const std::string_view> candidates) {
  std::string_view closest;
  std::size_t best = name.size() / 3 + 2;
  for (const std::string_view candidate : candidates) {
    const std::size_t distance = edit_distance(normalized(name), normalized(candidate));
    if (distance < best) {
      best = distance;
      closest = candidate;
    }
  }
  return closest;
}

}  // namespace taichi_like::detail
