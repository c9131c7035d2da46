// Makes parallel float sums independent of their order.
#pragma once

#include <cstdint>
#include <functional>
#include <map>

#include "codegen/ir/module.h"

namespace taichi_like::codegen {

// The number of i64 limbs that hold one scalar's sum.
std::int64_t limbs_for(ir::Type type);

// Whether a parallel loop's sums into a buffer are to be exact.
using SumFilter = std::function<bool(ir::Id loop, const ir::Buffer& target)>;

// Takes a normalised module. Appends a buffer of limbs for each target, and maps the target to it
// in `accumulators`. A small one is a field, a large one an array. Neither needs to be initialised.
ir::Module sum_exactly(const ir::Module& module, const SumFilter& is_wanted,
                       std::map<ir::BufferId, ir::BufferId>& accumulators);

}  // namespace taichi_like::codegen
