// Errors of the compiler: the user's apart from our own.
#pragma once

#include <source_location>
#include <stdexcept>
#include <string>
#include <string_view>

namespace taichi_like::codegen {

// The kernel or a setting asks for something that cannot be compiled. The text gives the remedy.
class CompileError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// A broken invariant: a fault of the compiler, never of the user's program.
class InternalError : public std::logic_error {
 public:
  using std::logic_error::logic_error;
};

[[noreturn]] void internal_error(std::string_view what,
                                 std::source_location where = std::source_location::current());

// Throws InternalError unless the invariant holds.
inline void ensure(bool holds, std::string_view what,
                   std::source_location where = std::source_location::current()) {
  if (!holds) internal_error(what, where);
}

}  // namespace taichi_like::codegen
