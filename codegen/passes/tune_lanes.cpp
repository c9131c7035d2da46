// Widens or narrows loops for the autotuner. plan_lanes has shown that a loop with lanes may have
// any number of them up to its limit; a loop that it left at one lane stays there.
#include <algorithm>

#include "codegen/passes/passes.h"
#include "codegen/tuning.h"

namespace taichi_like::codegen {

ir::Module tune_lanes(ir::Module module, const PassOptions& options, Tuning tuning) {
  constexpr int kFewestCpuLanes = 4;
  constexpr int kMostCpuLanes = 32;
  constexpr int kMostGpuLanes = 8;
  std::size_t number = 0;
  for (const ir::Id task : module.tasks()) {
    const int shift = number < tuning.size() ? tuning[number++].lanes_shift : 0;
    if (shift == 0 || module.plan(task).lanes == 1) continue;
    int& lanes = module.signature.plans[module[task].imm].lanes;
    const int wanted = shift > 0 ? lanes << shift : lanes >> -shift;
    const int most = std::max(lanes, options.gpu ? kMostGpuLanes : kMostCpuLanes);
    lanes = std::clamp(wanted, options.gpu ? 1 : std::min(lanes, kFewestCpuLanes), most);
  }
  return module;
}

}  // namespace taichi_like::codegen
