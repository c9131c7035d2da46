// Reads what the printer writes. It goes through the builder, so constants are folded on the way.
#pragma once

#include <string_view>

#include "codegen/ir/module.h"
#include "codegen/ir/tokens.h"

namespace taichi_like::ir {

// Returns a verified module, or throws ParseError.
Module parse(std::string_view text);

}  // namespace taichi_like::ir
