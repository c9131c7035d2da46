#include "codegen/ir/tokens.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <utility>

namespace taichi_like::ir {

std::size_t Tokens::token_length() const {
  constexpr std::string_view kBreaks = "\n,=()[]{} \t\r\"";
  if (rest_.empty()) return 0;
  if (rest_.front() != '"')
    return std::clamp<std::size_t>(rest_.find_first_of(kBreaks), 1, rest_.size());
  const std::size_t closing = rest_.find('"', 1);
  if (closing == std::string_view::npos) fail("a string is not closed");
  return closing + 1;
}

std::string_view Tokens::take() {
  const std::string_view taken = current_;
  last_line_ = next_line_;
  do {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r"), rest_.size()));
    if (rest_.starts_with("//")) rest_.remove_prefix(std::min(rest_.find('\n'), rest_.size()));
    next_line_ = line_;
    current_ = rest_.substr(0, token_length());
    rest_.remove_prefix(current_.size());
    if (current_ == "\n") ++line_;
  } while (current_ == "\n" && taken == "\n");
  return taken;
}

bool Tokens::accept(std::string_view token) {
  if (current_ != token) return false;
  take();
  return true;
}

void Tokens::expect(std::string_view token) {
  if (const std::string_view found = take(); found != token) {
    fail(fmt::format("expected {:?}, found {:?}", token, found));
  }
}

std::int64_t Tokens::integer_of(std::string_view digits, int base) const {
  std::int64_t value = 0;
  const char* last = digits.data() + digits.size();
  const auto [end, error] = std::from_chars(digits.data(), last, value, base);
  if (error != std::errc() || end != last) fail(fmt::format("{:?} is not an integer", digits));
  return value;
}

std::int64_t Tokens::take_integer() { return integer_of(take(), 10); }

std::uint32_t Tokens::take_numbered(char sigil) {
  const std::string_view token = take();
  if (!token.starts_with(sigil)) fail(fmt::format("expected {}N, found {:?}", sigil, token));
  const std::int64_t number = integer_of(token.substr(1), 10);
  if (!std::in_range<std::uint32_t>(number)) fail(fmt::format("{} is out of range", token));
  return static_cast<std::uint32_t>(number);
}

std::string Tokens::take_string() {
  const std::string_view token = take();
  if (!token.starts_with('"')) fail(fmt::format("expected a string, found {:?}", token));
  std::string text;
  for (std::size_t k = 1; k + 1 < token.size(); ++k) {
    const bool escaped = token[k] == '\\';
    text += escaped ? static_cast<char>(integer_of(token.substr(k + 1, 2), 16)) : token[k];
    if (escaped) k += 2;
  }
  return text;
}

void Tokens::fail(std::string_view what) const {
  throw ParseError(fmt::format("line {}: {}", last_line_, what));
}

}  // namespace taichi_like::ir
