// Finds statically where a kernel overwrites a value that its adjoint must load again.
#pragma once

#include <string>
#include <vector>

#include "codegen/ir/module.h"

namespace taichi_like::codegen {

// Returns a warning for each line whose load the adjoint repeats, and whose element `primal` writes
// afterwards. `primal` must be normalised.
std::vector<std::string> find_overwrites(const ir::Module& primal, const ir::Module& adjoint);

}  // namespace taichi_like::codegen
