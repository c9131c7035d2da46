// The breaches of the access rule that show without running the kernel.
#pragma once

#include <string>
#include <vector>

#include "codegen/ir/module.h"

namespace taichi_like::codegen {

// A warning for each line whose load the adjoint repeats, though the normalised `primal` goes on to
// write that very element.
std::vector<std::string> find_overwrites(const ir::Module& primal, const ir::Module& adjoint);

}  // namespace taichi_like::codegen
