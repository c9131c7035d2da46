// Applies the autotuner's lane counts. plan_lanes has shown that a vectorised loop is safe at any
// width up to its limit. A scalar loop stays scalar.
#include <algorithm>

#include "codegen/passes/passes.h"

namespace taichi_like::codegen {

ir::Module tune_lanes(ir::Module module, const Costs& costs, Tuning tuning) {
  std::size_t number = 0;
  for (const ir::Id task : module.tasks()) {
    const int shift = number < tuning.size() ? tuning[number++].lanes_shift : 0;
    if (shift == 0 || module.plan(task).lanes == 1) continue;
    int& lanes = module.plan(task).lanes;
    const int wanted = shift > 0 ? lanes << shift : lanes >> -shift;
    lanes = std::clamp(wanted, std::min(lanes, costs.min_tuned_lanes),
                       std::max(lanes, costs.max_tuned_lanes));
  }
  return module;
}

}  // namespace taichi_like::codegen
