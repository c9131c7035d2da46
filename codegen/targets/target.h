// The machine that code is generated for. Shared code reads a target's capabilities and costs, and
// calls its hooks; it never asks which target it is. Each subfolder is one target, and
// docs/architecture.md lists what a new one needs.
#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "codegen/ir/module.h"
#include "codegen/targets/costs.h"
#include "codegen/targets/tuning.h"

namespace taichi_like::codegen {

class ArgumentLayout;
class Uses;
struct LanePlan;
struct LaneRequest;
struct LaunchPlan;
struct TaskLaunch;

struct Capabilities {
  // Lanes are the elements of SIMD registers. Otherwise they are independent iterations that one
  // thread interleaves, each with accesses of its own.
  bool simd_lanes = false;
  int vector_bytes = 0;         // of a SIMD register; 0 if none may be used
  bool mask_registers = false;  // a mask has one bit for each lane
  // Neighbouring iterations run on the threads of a warp, so they diverge even with one lane each.
  bool warps = false;
  bool private_copies = false;    // each thread can scatter into a copy that the runtime adds up
  bool vector_atomics = false;    // one atomic addition can cover 16 bytes of f32
  bool aligned_accesses = false;  // a wide access needs an address that is a multiple of its size
  int stack_bytes = 0;            // for the frames of recursive calls, in each thread
};

// Consecutive tasks of a LaunchPlan.
struct TaskRange {
  std::size_t begin = 0;
  std::size_t end = 0;
};

// The slow part of making one loadable object. It runs once, on any thread.
struct CodeJob {
  std::size_t size = 0;  // for comparing the jobs of one target
  std::function<std::string()> run;
};

// The generated code of a kernel, as text for inspection.
struct Listing {
  std::string llvm_ir;  // optimised
  std::string assembly;
};

// Immutable, so any number of threads may compile for one target.
class Target {
 public:
  virtual ~Target() = default;
  Target(const Target&) = delete;
  Target& operator=(const Target&) = delete;

  // Differs between any two targets whose code differs. It is part of every cache key.
  const std::string& identity() const { return identity_; }
  const Capabilities& capabilities() const { return capabilities_; }
  const Costs& costs() const { return costs_; }

  // ---- Planning.
  // Chooses the lanes of a task's loops. Its indices are still logical.
  virtual LanePlan plan_lanes(const ir::Module& module, ir::Id task, const Uses& uses,
                              const LaneRequest& request) const = 0;
  // Fills in how the parallel loop of a lowered task is to be launched.
  virtual void plan_launch(const ir::Module& module, const ArgumentLayout& layout,
                           const LoopTuning& tuning, TaskLaunch& launch) const = 0;
  // Throws CompileError if a lowered module needs something that this machine lacks.
  virtual void check_limits(const ir::Module& /*module*/, const LaunchPlan& /*plan*/) const {}

  // ---- Autotuning.
  // The candidates that the autotuner tries. The first is the default.
  virtual std::span<const LoopTuning> tuning_candidates() const = 0;
  // Names the choice that a candidate has made for a loop, such as "blocks of 64".
  virtual std::string describe_tuning(const LoopTuning& tuning, const TaskLaunch& launch,
                                      int lanes) const = 0;

  // ---- Code.
  // Returns the jobs whose objects have a symbol for each of these tasks. There are several only if
  // the target's loader links objects to each other.
  virtual std::vector<CodeJob> prepare(const ir::Module& module, const LaunchPlan& plan,
                                       TaskRange tasks) const = 0;
  virtual Listing list(const ir::Module& module, const LaunchPlan& plan) const = 0;

 protected:
  Target(std::string identity, const Capabilities& capabilities, const Costs& costs)
      : identity_(std::move(identity)), capabilities_(capabilities), costs_(costs) {}

 private:
  std::string identity_;
  Capabilities capabilities_;
  Costs costs_;
};

}  // namespace taichi_like::codegen
