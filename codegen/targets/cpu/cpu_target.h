// What all CPU families share: SIMD lanes along a loop's last axis, on the runtime's thread pool.
#pragma once

#include "codegen/llvm/llvm_target.h"

namespace taichi_like::codegen::cpu {

// A CPU family's description of one processor.
struct Description {
  LlvmMachine machine;  // without passes
  std::string variant;  // anything else that affects the code
  int vector_bytes = 0;
  bool has_mask_registers = false;
  Costs costs;
};

class CpuTarget : public LlvmTarget {
 public:
  LanePlan plan_lanes(const ir::Module& module, ir::Id task, const Uses& uses,
                      const LaneRequest& request) const final;
  void plan_launch(const ir::Module& module, const ArgumentLayout& layout, const LoopTuning& tuning,
                   TaskLaunch& launch) const final;
  std::span<const LoopTuning> tuning_candidates() const final;
  std::string describe_tuning(const LoopTuning& tuning, const TaskLaunch& launch,
                              int lanes) const final;

 protected:
  explicit CpuTarget(const Description& cpu);
};

}  // namespace taichi_like::codegen::cpu
