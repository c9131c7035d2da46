#include "codegen/passes/lanes/guard_lanes.h"

#include "codegen/analysis/operands.h"
#include "codegen/ir/rewriter.h"

namespace taichi_like::codegen {
namespace {

using namespace ir;

class GuardLanes : public Rewriter {
 public:
  GuardLanes(const Module& module, const std::map<Id, LaneGuard>& guards)
      : Rewriter(module), guards_(guards) {}

 private:
  void rewrite(Id id) override {
    const auto found = guards_.find(id);
    if (found == guards_.end()) return copy(id);
    write_version(id, found->second, true);
    write_version(id, found->second, false);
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

  const std::map<Id, LaneGuard>& guards_;
};

}  // namespace

Module guard_lanes(const Module& module, const std::map<Id, LaneGuard>& guards) {
  return GuardLanes(module, guards).run();
}

}  // namespace taichi_like::codegen
