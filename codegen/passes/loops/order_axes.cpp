// Interchanges the axes of a parallel loop so that the last one runs along memory, since lanes and
// GPU threads follow the last axis. Code ported from Fortran often has the axes reversed.
#include <algorithm>
#include <map>
#include <vector>

#include "codegen/analysis/hazards.h"
#include "codegen/analysis/locality.h"
#include "codegen/analysis/values.h"
#include "codegen/ir/rewriter.h"
#include "codegen/passes/passes.h"

namespace taichi_like::codegen {
namespace {

using namespace ir;

class OrderAxes : public Rewriter {
 public:
  explicit OrderAxes(const Module& module) : Rewriter(module) {
    const Uses uses(in);
    for (const Id task : in.tasks()) {
      const Id loop = in.loop_of(task);
      if (loop == kNoId || in.rank(loop) < 2) continue;
      const std::size_t axis = best_axis(loop);
      if (axis + 1 != in.rank(loop) && is_order_independent(in, loop, uses)) moved_[loop] = axis;
    }
  }

  bool has_work() const { return !moved_.empty(); }

 private:
  std::size_t best_axis(Id loop) const {
    const std::vector<std::int64_t> jumps = jumps_by_axis(in, loop);
    std::size_t best = jumps.size() - 1;
    for (std::size_t axis = best; axis-- > 0;) {
      const bool is_long = is_long_axis(in, loop, axis);
      if (is_long && jumps[axis] < jumps[best] && 2 * jumps[axis] <= jumps.back()) best = axis;
    }
    return best;
  }

  void rewrite(Id id) override {
    const auto found = moved_.find(id);
    if (found == moved_.end()) return copy(id);
    const std::size_t moved = found->second;
    Values bounds = map(in.operands(id));
    const auto first = bounds.begin() + static_cast<std::ptrdiff_t>(2 * moved);
    std::rotate(first, first + 2, bounds.end());
    const Id loop = out.begin_parallel(bounds, in.block_size(id));
    for (std::size_t axis = 0; axis < in.rank(id); ++axis) {
      const std::size_t place = axis == moved ? in.rank(id) - 1 : axis - (axis > moved ? 1 : 0);
      bind(Module::argument(id, axis), Module::argument(loop, place));
    }
    rewrite_range(in.first_region(id));
    out.end_loop();
  }

  std::map<Id, std::size_t> moved_;  // the axis, by loop
};

}  // namespace

Module order_axes(const Module& module) {
  OrderAxes pass(module);
  return pass.has_work() ? pass.run() : module;
}

}  // namespace taichi_like::codegen
