// The last step of plan_lanes, for loops whose lanes are safe only if some indices differ.
#pragma once

#include <map>

#include "codegen/targets/lane_plan.h"

namespace taichi_like::codegen {

// Versions each task in `guards`: a launch runs either the vectorised version or the fallback.
ir::Module guard_lanes(const ir::Module& module, const std::map<ir::Id, LaneGuard>& guards);

}  // namespace taichi_like::codegen
