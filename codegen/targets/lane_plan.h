// A target's decision on how to vectorise a parallel loop.
#pragma once

#include <optional>
#include <set>

#include "codegen/analysis/hazards.h"

namespace taichi_like::codegen {

// Vectorising is safe only for launches in which the two indices of each pair differ.
struct LaneGuard {
  std::set<IndexPair> pairs;
  ir::Plan otherwise;  // for the other launches
};

struct LanePlan {
  ir::Plan plan;
  std::optional<LaneGuard> guard;
};

}  // namespace taichi_like::codegen
