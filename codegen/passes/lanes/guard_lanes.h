// Adds the run-time tests that some plans need. A task with a guard is written twice, with lanes
// and without, and each launch runs one of the two. Code behind a conflict test gets a cold copy,
// for the vectors that fail it.
#pragma once

#include <map>

#include "codegen/targets/lane_plan.h"

namespace taichi_like::codegen {

ir::Module guard_lanes(const ir::Module& module, const std::map<ir::Id, LanePlan>& plans);

}  // namespace taichi_like::codegen
