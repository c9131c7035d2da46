// IR as text, in the syntax of docs/ir.md. Names and locations are left out, so the text says
// exactly what decides the machine code.
#pragma once

#include <string>

#include "codegen/ir/module.h"

namespace taichi_like::ir {

std::string print(const Module& module);

}  // namespace taichi_like::ir
