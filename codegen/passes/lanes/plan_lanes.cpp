// Asks the target which loops of each task get lanes, and how many. The ordering constraints from
// earlier passes are kept.
#include <map>

#include "codegen/analysis/carried_reductions.h"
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

// Whether a result depends on the order in which iterations reach shared elements. On several
// threads it differs from run to run anyway, but on one thread only another plan would change it.
bool shows_its_order(const Module& m, Id loop, const Uses& uses) {
  for (Id id = loop; id < m[loop].ref; ++id) {
    if (m.op(id) == Op::Atomic && rounds(m[id].combine, m.type(id))) return true;
  }
  return !is_order_independent(m, loop, uses);
}

}  // namespace

Module plan_lanes(Module module, const Target& target, const Threading& threading, Tuning tuning) {
  const Uses uses(module);
  std::map<Id, LanePlan> guarded;
  std::size_t number = 0;  // of the task in the output
  for (const Id task : module.tasks()) {
    const Id loop = module.loop_of(task);
    const bool repeats_exactly = threading.single_thread || threading.fixed_order || module.plan(task).serial;
    const bool is_fixed = loop != kNoId && repeats_exactly && shows_its_order(module, loop, uses);
    LanePlan chosen = target.plan_lanes(module, task, uses, !is_fixed && number < tuning.size() && tuning[number].rival);
    number += chosen.guard ? 2 : 1;
    chosen.plan.doubted &= !is_fixed;
    keep_order(module.plan(task), chosen.plan);
    if (chosen.guard) keep_order(module.plan(task), chosen.guard->otherwise);
    for (const auto& [inner, lanes] : chosen.inner) module.instructions[inner].imm = lanes.packed();
    module.plan(task) = chosen.plan;
    if (chosen.guard || chosen.conflicts) guarded[task] = std::move(chosen);
  }
  return guarded.empty() ? module : guard_lanes(module, guarded);
}

}  // namespace taichi_like::codegen
