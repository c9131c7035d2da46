// Asks the target which loops of each task get lanes, and how many. The ordering constraints from
// earlier passes are kept.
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

Module plan_lanes(Module module, const Target& target, const Threading& threading, Tuning tuning) {
  const Uses uses(module);
  std::map<Id, LanePlan> guarded;
  std::size_t number = 0;  // of the task in the output
  for (const Id task : module.tasks()) {
    const LaneRequest request{.rival = number < tuning.size() && tuning[number].rival,
                              .has_fixed_order = threading.single_thread || threading.fixed_order ||
                                                 module.plan(task).serial};
    LanePlan chosen = target.plan_lanes(module, task, uses, request);
    number += chosen.guard ? 2 : 1;
    keep_order(module.plan(task), chosen.plan);
    if (chosen.guard) keep_order(module.plan(task), chosen.guard->otherwise);
    for (const auto& [inner, lanes] : chosen.inner) module.instructions[inner].imm = lanes.packed();
    module.plan(task) = chosen.plan;
    if (chosen.guard || chosen.conflicts) guarded[task] = std::move(chosen);
  }
  return guarded.empty() ? module : guard_lanes(module, guarded);
}

}  // namespace taichi_like::codegen
