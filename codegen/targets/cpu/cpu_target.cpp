#include "codegen/targets/cpu/cpu_target.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "codegen/analysis/values.h"
#include "codegen/targets/cpu/costs.h"
#include "codegen/targets/launch_plan.h"

namespace taichi_like::codegen::cpu {
namespace {

using namespace ir;

constexpr int kStackBytes = 1 << 20;

// Our own passes have already folded, numbered values and vectorised. InstCombine is left out: it
// is slow on long vector code, and it narrows AVX2 masks that we widened on purpose.
constexpr const char* kPasses =
    "function(sroa,early-cse<memssa>,simplifycfg,loop-mssa(loop-rotate,licm),loop(indvars),"
    "early-cse,adce,simplifycfg)";

LlvmMachine with_passes(LlvmMachine machine) {
  machine.passes = kPasses;
  return machine;
}

// The number of vectors that cover kOrderedIterations. The tail of each row may be nearly empty.
std::int64_t ordered_vectors(const Module& m, const Plan& plan, Id loop) {
  if (m.rank(loop) == 1) return kOrderedIterations / plan.lanes;
  const std::int64_t row = std::clamp<std::int64_t>(
      constant_extent(m, loop, m.rank(loop) - 1).value_or(1), 1, kOrderedIterations);
  return (kOrderedIterations + row - 1) / row * ((row + plan.lanes - 1) / plan.lanes);
}

}  // namespace

CpuTarget::CpuTarget(const Description& cpu)
    : LlvmTarget(with_passes(cpu.machine), cpu.variant,
                 {.simd_lanes = true,
                  .vector_bytes = cpu.vector_bytes,
                  .mask_registers = cpu.has_mask_registers,
                  .private_copies = true,
                  .stack_bytes = kStackBytes},
                 cpu.costs) {}

void CpuTarget::plan_launch(const Module& m, const ArgumentLayout& /*layout*/,
                            const LoopTuning& tuning, TaskLaunch& launch) const {
  const Plan& plan = m.plan(launch.task);
  const double cost = std::max(estimate_cost(m, m.first_region(launch.loop)), 1.0);
  const int shift = plan.ordered ? 0 : tuning.grain_shift;
  launch.grain = static_cast<std::int64_t>(std::ceil(std::ldexp(kChunkCost / cost, shift)));
  launch.shortest_piece = kChunksBetweenPolls * launch.grain;
  if (plan.ordered) launch.grain = std::max(launch.grain, ordered_vectors(m, plan, launch.loop));
  if (plan.serial) launch.grain = std::numeric_limits<std::int64_t>::max() / 2;
  for (Id id = launch.loop; id < m[launch.loop].ref; ++id) {
    const bool scatters = m.op(id) == Op::Atomic && !m.buffer(m[id].ref).targets.empty();
    if (scatters && std::ranges::count(launch.private_copies, m[id].ref) == 0) {
      launch.private_copies.push_back(m[id].ref);
    }
  }
}

std::span<const LoopTuning> CpuTarget::tuning_candidates() const { return kTuningCandidates; }

std::string CpuTarget::describe_tuning(const LoopTuning& tuning, const TaskLaunch& launch,
                                       int lanes) const {
  return tuning.grain_shift != 0
             ? fmt::format("chunks of at least {} iterations", launch.grain * lanes)
         : tuning.rival ? "this plan over the one that was estimated to be faster"
                        : fmt::format("{} lanes", lanes);
}

}  // namespace taichi_like::codegen::cpu
