// IR as text, in the syntax of docs/ir.md. Names and locations are omitted, so the text holds
// exactly what determines the machine code.
#pragma once

#include <string>

#include "codegen/ir/module.h"

namespace taichi_like::ir {

std::string print(const Module& module);

}  // namespace taichi_like::ir
