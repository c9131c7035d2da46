// Errors in a kernel that are detected while it is built. The front end adds the user's location.
#pragma once

#include <cstdint>
#include <string>

#include "codegen/errors.h"

namespace taichi_like::detail {

class LanguageError : public codegen::CompileError {
 public:
  enum class Kind : std::uint8_t { kType, kSyntax, kIndex };

  LanguageError(Kind kind, const std::string& text) : CompileError(text), kind_(kind) {}
  Kind kind() const { return kind_; }

 private:
  Kind kind_;
};

// An operand has the wrong type or shape.
[[noreturn]] inline void type_error(const std::string& text) {
  throw LanguageError(LanguageError::Kind::kType, text);
}

// A construct is not allowed in this position.
[[noreturn]] inline void syntax_error(const std::string& text) {
  throw LanguageError(LanguageError::Kind::kSyntax, text);
}

// A subscript is out of range, or has the wrong number of indices.
[[noreturn]] inline void index_error(const std::string& text) {
  throw LanguageError(LanguageError::Kind::kIndex, text);
}

}  // namespace taichi_like::detail
