// The state that the parts of the emitter share while they write one task.
#pragma once

#include <map>
#include <vector>

#include "codegen/analysis/patterns.h"
#include "codegen/analysis/values.h"
#include "codegen/analysis/variance.h"
#include "codegen/ir/module.h"
#include "codegen/launch_plan.h"
#include "codegen/llvm/lanes.h"
#include "codegen/target.h"

namespace taichi_like::codegen {

// A kernel on its way to one LLVM module.
struct Unit {
  const ir::Module& m;
  const LaunchPlan& plan;
  const Target& target;
  const Uses uses;
  llvm::Module& module;
};

class Emission {
 public:
  // `function` is empty, and takes the argument block first.
  Emission(const Unit& unit, const TaskLaunch& task, llvm::Function* function);
  // Scalar code for one lane of `whole`, from where that stands. It sees the values made so far.
  Emission(Emission& whole, Value* lane);

  // What that lane has of a value of the whole.
  Value* own_part(Value* value, ir::Type type);
  // Keeps a value for single lanes to read, even outside the branch that made it.
  void hand_on(ir::Id id);
  // The entries of a local are so many scalars apart.
  int local_spacing() const { return (whole_ != nullptr ? whole_->lanes : lanes).width(); }

  // A uniform value, or what the first lane, live or not, has of one with a constant stride.
  Value* scalar(ir::Id id);
  // A value in every lane.
  Value* vector(ir::Id id);
  // One of the two, by whether `like` is uniform.
  Value* shaped_like(ir::Id like, ir::Id id) {
    return variance.is_uniform(like) ? scalar(id) : vector(id);
  }
  // Each value in the shape of its consumer; those follow one another from `first_consumer`.
  ValueList shaped_for(ir::Ids values, ir::Id first_consumer);
  // Sets the scalar of a uniform value, or the vector of another.
  void define(ir::Id id, Value* value);
  void define_first_lane(ir::Id id, Value* value) { scalars_[id] = value; }
  void define_results(ir::Id id, const ValueList& values);

  // The patterns within runs of so many lanes.
  const Patterns& patterns(int length);

  // From now on a value lives in a variable, which this gives: recursion must save and restore it.
  llvm::AllocaInst* variable(ir::Id id);

  // Things that are set up once, at the function's entry.
  Value* word(std::uint32_t index, llvm::Type* type);
  Value* pointer_word(std::uint32_t index);
  Value* base(ir::BufferId id);
  llvm::AllocaInst* allocate(llvm::Type* type, Value* initial = nullptr);

  // Whether the task only writes a field, and so much of it that no cache would keep it.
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
  llvm::IRBuilder<> b;
  const Lanes lanes;
  const Variance variance;
  // The live lanes; null for all. Memory is touched only while at least one lane is live.
  Value* mask = nullptr;
  // CPU: the first lane's place in the order of the loop's iterations.
  Value* position = nullptr;
  // CPU: where a check leaves its record until the thread ends.
  Value* fault = nullptr;
  // The iterations that are left until the next look for Ctrl-C; null if the task never looks.
  Value* budget = nullptr;
  // Whether some store passes the cache, so that other threads see it only after a fence.
  bool passed_cache = false;
  // Where a thread goes when it has finished or failed.
  llvm::BasicBlock* const finish;

 private:
  llvm::IRBuilder<> at_entry() const;
  Value* inherit(ir::Id id);
  void annotate(llvm::Instruction& access, ir::BufferId buffer);

  llvm::Function* function_;
  Emission* whole_ = nullptr;
  Value* lane_ = nullptr;
  llvm::Instruction* lane_entry_ = nullptr;  // the lane's parts are taken before this
  std::vector<Value*> scalars_;
  std::vector<Value*> vectors_;
  std::map<ir::Id, llvm::AllocaInst*> variables_;
  std::map<ir::Id, llvm::AllocaInst*> handed_on_;
  std::map<ir::BufferId, Value*> bases_;
  std::map<int, Patterns> patterns_;
  std::vector<bool> written_;  // by buffer
};

}  // namespace taichi_like::codegen
