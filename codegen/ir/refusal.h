// The error for a kernel that cannot be compiled.
#pragma once

#include <string_view>

#include "codegen/ir/module.h"

namespace taichi_like::ir {

// Throws a CompileError that reads "file:line: kernel `name` " and then `predicate`.
[[noreturn]] void refuse(const Signature& signature, Location location, std::string_view predicate);

}  // namespace taichi_like::ir
