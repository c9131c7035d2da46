// Asks the target for each parallel loop's number of lanes. The ordering constraints from earlier
// passes are kept.
#include <map>

#include "codegen/analysis/values.h"
#include "codegen/passes/lanes/guard_lanes.h"
#include "codegen/passes/passes.h"

namespace taichi_like::codegen {
namespace {

using namespace ir;

void keep_order(const Plan& earlier, Plan& plan) {
  plan.serial |= earlier.serial;
  if (earlier.reason.empty()) return;
  plan.reason =
      plan.lanes == 1 && earlier.serial ? earlier.reason : earlier.reason + "; " + plan.reason;
}

}  // namespace

Module plan_lanes(Module module, const Target& target) {
  const Uses uses(module);
  std::map<Id, LaneGuard> guards;
  for (const Id task : module.tasks()) {
    if (module.loop_of(task) == kNoId) continue;
    LanePlan chosen = target.plan_lanes(module, task, uses);
    keep_order(module.plan(task), chosen.plan);
    if (chosen.guard) keep_order(module.plan(task), (guards[task] = *chosen.guard).otherwise);
    module.plan(task) = std::move(chosen.plan);
  }
  return guards.empty() ? module : guard_lanes(module, guards);
}

}  // namespace taichi_like::codegen
