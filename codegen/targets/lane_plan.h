// A target's answer to how the iterations of a parallel loop are to run side by side.
#pragma once

#include <optional>
#include <set>

#include "codegen/analysis/hazards.h"

namespace taichi_like::codegen {

// Lanes are safe only in the launches in which the two indices of each pair differ.
struct LaneGuard {
  std::set<IndexPair> pairs;
  ir::Plan otherwise;  // for the other launches
};

struct LanePlan {
  ir::Plan plan;
  std::optional<LaneGuard> guard;
};

}  // namespace taichi_like::codegen
