#include "codegen/passes/lanes/guard_lanes.h"

#include <utility>

#include "codegen/analysis/operands.h"
#include "codegen/ir/rewriter.h"

namespace taichi_like::codegen {
namespace {

using namespace ir;

class GuardLanes : public Rewriter {
 public:
  GuardLanes(const Module& module, const std::map<Id, LanePlan>& plans)
      : Rewriter(module), plans_(plans) {}

 private:
  void rewrite(Id id) override {
    // The cold copy runs lane by lane, so it cannot use the vector of partial sums.
    if (is_cold_ && in[id].strategy == Strategy::Register)
      return copy_access(id, in[id].ref, Strategy::Shared);
    const auto found = plans_.find(id);
    if (found == plans_.end()) return copy(id);
    const LanePlan& plan = found->second;
    test_ = plan.conflicts ? &*plan.conflicts : nullptr;
    if (!plan.guard) return copy(id);
    write_version(id, *plan.guard, true);
    write_version(id, *plan.guard, false);
  }

  void rewrite_range(Range range) override {
    for (Id id = range.begin; id < range.end; id = in.next(id)) {
      if (test_ != nullptr && id == test_->first)
        return write_tested(*std::exchange(test_, nullptr), range.end);
      visit(id);
    }
  }

  void write_tested(const ConflictTest& test, Id yield) {
    Id passes = out.boolean(true);
    std::set<std::set<Id>> tested;
    for (const auto& [buffer, keys] : test.keys) {
      if (!tested.insert(keys).second) continue;
      Values narrow;
      for (const Id key : keys) narrow.push_back(out.cast(Type::I32, map(key)));
      passes = out.binary(Op::And, passes, out.distinct(narrow));
    }
    out.begin_if(out.likely(passes));
    const Values together = rewrite_region({test.first, yield});
    out.begin_else();
    is_cold_ = true;
    const Values in_turn = rewrite_region({test.first, yield});
    is_cold_ = false;
    const Values results = out.end_if(together, in_turn);
    for (std::size_t k = 0; k < results.size(); ++k) {
      if (in.operand(yield, k) >= test.first) bind(in.operand(yield, k), results[k]);
    }
  }

  // The vectorised version tests the guard in its body and keeps its bounds, since later passes
  // benefit from constant ones.
  void write_version(Id task, const LaneGuard& guard, bool has_lanes) {
    const Id loop = in.loop_of(task);
    out.set_location(in[task].location);
    out.begin_task(has_lanes ? in.plan(task) : guard.otherwise);
    rewrite_range({in.first_region(task).begin, loop});
    const Id differ = all_differ(loop, guard.pairs);
    Values bounds = map(in.operands(loop));
    if (!has_lanes) bounds[1] = out.select(differ, bounds[0], bounds[1]);
    out.set_location(in[loop].location);
    bind_arguments(loop, out.begin_parallel(bounds, in.block_size(loop)), in.rank(loop));
    if (has_lanes) out.begin_if(differ);
    rewrite_range(in.first_region(loop));
    if (has_lanes) out.end_if();
    out.end_loop();
    out.end_task();
  }

  Id all_differ(Id loop, const std::set<IndexPair>& pairs) {
    Values indices;
    for (const auto& [a, b] : pairs) indices.insert(indices.end(), {a, b});
    for (const Id id : steps_to(in, loop, indices)) visit(id);
    Id all = out.boolean(true);
    for (const auto& [a, b] : pairs) {
      // Compare as i32, since lower_layouts may truncate an index to 32 bits.
      const Id first = out.cast(Type::I32, map(a));
      all = out.binary(Op::And, all, out.binary(Op::Ne, first, out.cast(Type::I32, map(b))));
    }
    return all;
  }

  const std::map<Id, LanePlan>& plans_;
  const ConflictTest* test_ = nullptr;
  bool is_cold_ = false;
};

}  // namespace

Module guard_lanes(const Module& module, const std::map<Id, LanePlan>& plans) {
  return GuardLanes(module, plans).run();
}

}  // namespace taichi_like::codegen
