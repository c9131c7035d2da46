// Which additions the threads of a GPU warp had better sum among themselves first.
#pragma once

#include <set>

#include "codegen/analysis/values.h"

namespace taichi_like::codegen {

// The atomics of a loop with one axis whose address is likely to be the same throughout a warp, and
// which another thread may make in their place, since nothing in the loop reads their buffer.
std::set<ir::Id> find_warp_sums(const ir::Module& module, ir::Id loop, const Uses& uses);

}  // namespace taichi_like::codegen
