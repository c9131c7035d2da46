// A target's decision on how to vectorise a task.
#pragma once

#include <map>
#include <optional>
#include <set>

#include "codegen/analysis/hazards.h"

namespace taichi_like::codegen {

// Vectorising is safe only for launches in which the two indices of each pair differ.
struct LaneGuard {
  std::set<IndexPair> pairs;
  ir::Plan otherwise;  // for the other launches
};

// The For loops that are vectorised instead of the parallel one.
using InnerLanes = std::map<ir::Id, ir::LoopLanes>;

struct LaneRequest {
  bool rival = false;  // a task whose plan is doubted gets the other one
  // The order in which iterations reach shared elements is the same in every run, as on one thread.
  // A rival plan must then keep it.
  bool has_fixed_order = false;
};

struct LanePlan {
  ir::Plan plan;
  std::optional<LaneGuard> guard;
  std::optional<ConflictTest> conflicts;
  InnerLanes inner;
};

}  // namespace taichi_like::codegen
