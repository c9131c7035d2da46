// Splits the IR's text into words, strings, punctuation and line ends.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>

namespace taichi_like::ir {

// The text is not valid IR. The message starts with the line number.
class ParseError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

class Tokens {
 public:
  explicit Tokens(std::string_view text) : rest_(text) { take(); }

  // The next token; empty at the end of the text. Blank lines and // comments are skipped.
  std::string_view peek() const { return current_; }
  std::string_view take();
  // Takes the next token if it is `token`.
  bool accept(std::string_view token);
  void expect(std::string_view token);
  bool next_starts_with(char sigil) const { return current_.starts_with(sigil); }
  bool at_line_end() const { return current_.empty() || current_ == "\n"; }

  std::int64_t take_integer();
  // A token such as @3.
  std::uint32_t take_numbered(char sigil);
  std::string take_string();

  [[noreturn]] void fail(std::string_view what) const;

 private:
  std::size_t token_length() const;
  std::int64_t integer_of(std::string_view digits, int base) const;

  std::string_view rest_;
  std::string_view current_ = "\n";
  int line_ = 1;       // of the scanner
  int last_line_ = 1;  // of the token taken last
  int next_line_ = 1;  // of current_
};

}  // namespace taichi_like::ir
