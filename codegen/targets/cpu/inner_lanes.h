// Chooses which For loops of a task with one lane get lanes of their own: a particle's neighbours,
// say, or a serial loop whose iterations are provably independent.
#pragma once

#include "codegen/analysis/values.h"
#include "codegen/targets/lane_plan.h"

namespace taichi_like::codegen::cpu {

struct InnerLimits {
  int vector_bytes = 0;
  bool may_reorder = false;  // a float reduction may round differently than in order
  ir::Id max_size = 0;       // of the chosen loops together, in instructions
  // The plan will be measured before it is kept, so it takes the outermost loops that might gain.
  bool is_trial = false;
};

struct InnerPlan {
  InnerLanes loops;
  double saving = 0;  // cycles, in one execution of the region
  bool reorders = false;
  bool is_guessed = false;  // some loop gains only if its rows turn out to be long
};

InnerPlan plan_inner_lanes(const ir::Module& module, ir::Range region, const Uses& uses,
                           const InnerLimits& limits);

}  // namespace taichi_like::codegen::cpu
