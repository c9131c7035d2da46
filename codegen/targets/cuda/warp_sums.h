// Finds the atomic additions that a GPU warp should sum by shuffles, so that only one thread adds.
#pragma once

#include <set>

#include "codegen/analysis/values.h"

namespace taichi_like::codegen::cuda {

// The additions in a one-axis loop whose address is probably uniform across a warp. Nothing in the
// loop reads their buffer, so any thread may make them on behalf of the others.
std::set<ir::Id> find_warp_sums(const ir::Module& module, ir::Id loop, const Uses& uses);

}  // namespace taichi_like::codegen::cuda
