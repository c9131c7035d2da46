// Which values may be computed and then thrown away.
#pragma once

#include <vector>

#include "codegen/ir/module.h"

namespace taichi_like::codegen {

// Whether another operand can make this one irrelevant.
bool may_discard(const ir::Module& m, ir::Id id, std::size_t operand);

// For each value, whether it has a use that no select and no nested `if` can skip.
std::vector<bool> find_unconditional_uses(const ir::Module& m);

}  // namespace taichi_like::codegen
