// The state that the parts of the emitter share while they emit one task.
#pragma once

#include <map>
#include <vector>

#include "codegen/analysis/patterns.h"
#include "codegen/analysis/values.h"
#include "codegen/analysis/variance.h"
#include "codegen/ir/module.h"
#include "codegen/llvm/hooks.h"
#include "codegen/llvm/lanes.h"
#include "codegen/targets/launch_plan.h"
#include "codegen/targets/target.h"

namespace taichi_like::codegen {

// The state shared by all tasks of one LLVM module.
struct Unit {
  const ir::Module& m;
  const LaunchPlan& plan;
  const Target& target;
  const Uses uses;
  llvm::Module& module;
};

class Emission {
 public:
  // `function` must be empty, with the argument block as its first parameter.
  Emission(const Unit& unit, const TaskLaunch& task, llvm::Function* function, TaskHooks& hooks);
  // Emits scalar code for one lane of `parent`, at its insertion point. That code can use the
  // values that `parent` has defined so far.
  Emission(Emission& parent, Value* lane);
  // Emits a For of the scalar `parent` with that loop's own lanes. It can use the same values.
  Emission(ir::Id loop, Emission& parent);

  // Extracts that lane's scalar from a vectorised value.
  Value* extract_lane(Value* value, ir::Type type);
  // Spills a value, so that per-lane code can read it even where its definition does not dominate.
  void spill(ir::Id id);
  // The distance in scalars between two entries of one lane's local.
  int local_spacing() const { return (lane_ != nullptr ? parent_->lanes : lanes).width(); }

  // A uniform value, or lane 0 (live or not) of a value with a constant stride between lanes.
  Value* scalar(ir::Id id);
  // Any value as a vector.
  Value* vector(ir::Id id);
  // The value `id`, as a scalar if `like` is uniform and as a vector otherwise.
  Value* shaped_like(ir::Id like, ir::Id id) {
    return variance.is_uniform(like) ? scalar(id) : vector(id);
  }
  // Shapes value k like its consumer, which is `first_consumer + k`.
  ValueList shaped_for(ir::Ids values, ir::Id first_consumer);
  // Sets the scalar of a uniform value, or the vector of a varying one.
  void define(ir::Id id, Value* value);
  void define_first_lane(ir::Id id, Value* value) { scalars_[id] = value; }
  void define_results(ir::Id id, const ValueList& values);

  // The constant distances between lanes, within each group of `length` lanes.
  const Patterns& patterns(int length);

  // Demotes a value to a stack slot, so that calls can save and restore it. Returns the slot.
  llvm::AllocaInst* variable(ir::Id id);

  // These emit into the function's entry block, so their results dominate all uses.
  llvm::IRBuilder<> at_entry() const;
  Value* word(std::uint32_t index, llvm::Type* type);
  Value* pointer_word(std::uint32_t index);
  Value* base(ir::BufferId id);
  llvm::AllocaInst* allocate(llvm::Type* type, Value* initial = nullptr);

  bool is_written(ir::BufferId id) const { return written_[id]; }
  // Whether the task writes a field without reading it, and writes more than a cache can hold.
  bool outgrows_cache(ir::BufferId id) const;

  // Tells LLVM which buffer an access belongs to, and so what it cannot alias.
  template <class Access>
  Access* tag(Access* access, ir::BufferId buffer) {
    annotate(*access, buffer);
    return access;
  }

  const Unit& unit;
  const ir::Module& m;
  const TaskLaunch& task;
  const Capabilities& capabilities;
  const Costs& costs;
  TaskHooks& hooks;
  llvm::IRBuilder<> b;
  const Lanes lanes;
  const ir::Id lane_loop;  // the loop that the lanes run along; kNoId with one lane
  const Variance variance;
  // The live lanes; null means all. Memory is accessed only while at least one lane is live.
  Value* mask = nullptr;
  // Lane 0's iteration number, for targets that sort messages by iteration.
  Value* position = nullptr;
  // Whether some store is non-temporal, so that other threads see it only after a fence.
  bool has_nontemporal_stores = false;
  // Whether LLVM is to put the entries of vectors into lanes.
  bool packs_entries = false;
  // The exit block, for a thread that has finished or failed.
  llvm::BasicBlock* const finish;

 private:
  Emission(Emission& parent, llvm::BasicBlock* block, ir::Id loop);

  Value* inherit(ir::Id id);
  void annotate(llvm::Instruction& access, ir::BufferId buffer);

  llvm::Function* function_;
  Emission* parent_ = nullptr;
  Value* lane_ = nullptr;
  llvm::Instruction* lane_entry_ = nullptr;  // the insertion point for extracts of this lane
  std::vector<Value*> scalars_;
  std::vector<Value*> vectors_;
  std::map<ir::Id, llvm::AllocaInst*> variables_;
  std::map<ir::Id, llvm::AllocaInst*> spilled_;
  std::map<ir::BufferId, Value*> bases_;
  std::map<int, Patterns> patterns_;
  std::vector<bool> written_;  // by buffer
};

}  // namespace taichi_like::codegen
