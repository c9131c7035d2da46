// Runs a loop in order where its result depends on that (see analysis/dependences.h). Axes that
// carry no dependence stay parallel, and the others move inside them:
//
//   parallel (%i, %j) {                     parallel (%j) {
//     u[i, j] += u[i - 1, j]         =>       for (%i) { u[i, j] += u[i - 1, j] }
//   }                                       }
//
// With no such axis, its task is marked as serial; before there are tasks, it becomes a `for`.
#include <map>

#include "codegen/analysis/dependences.h"
#include "codegen/ir/rewriter.h"
#include "codegen/passes/passes.h"

namespace taichi_like::codegen {
namespace {

using namespace ir;

class OrderIterations : public Rewriter {
 public:
  OrderIterations(const Module& module, Assumptions& assumptions) : Rewriter(module) {
    const Uses uses(in);
    Prover prover(in);
    for (Id id = 0; id < in.size(); id = in.next(id)) {
      const Id loop = in.op(id) == Op::Task ? in.loop_of(id) : id;
      if (loop == kNoId || in.op(loop) != Op::Parallel) continue;
      if (auto found = find_dependence(in, loop, uses, prover, assumptions))
        dependences_[loop] = *std::move(found);
    }
  }

  bool has_work() const { return !dependences_.empty(); }

 private:
  void rewrite(Id id) override {
    const bool is_task = in.op(id) == Op::Task;
    const auto found = dependences_.find(is_task ? in.loop_of(id) : id);
    if (found == dependences_.end()) return copy(id);
    const auto [description, free_axes] = found->second;
    if (!is_task) return nest(id, free_axes);
    const bool is_serial = free_axes == 0;
    if (is_serial) dependences_.erase(found);
    out.begin_task({.serial = is_serial,
                    .reason = (is_serial ? "it runs in order on one thread, since "
                                         : "some axes run in order, since ") +
                              description});
    rewrite_range(in.first_region(id));
    out.end_task();
  }

  void nest(Id loop, Axes free_axes) {
    const Values bounds = map(in.operands(loop));
    Values free_bounds;
    Values free;
    Values ordered;
    for (std::uint32_t axis = 0; axis < in.rank(loop); ++axis) {
      const bool is_free = ((free_axes >> axis) & 1) != 0;
      (is_free ? free : ordered).push_back(axis);
      if (is_free)
        free_bounds.insert(free_bounds.end(), {bounds[2 * axis], bounds[(2 * axis) + 1]});
    }
    if (!free.empty()) {
      const Id outer = out.begin_parallel(free_bounds, in.block_size(loop));
      for (std::size_t k = 0; k < free.size(); ++k)
        bind(Module::argument(loop, free[k]), Module::argument(outer, k));
    }
    for (const std::size_t axis : ordered) {
      const Id inner = out.begin_for(Ids(bounds).subspan(2 * axis, 2));
      bind(Module::argument(loop, axis), Module::argument(inner, 0));
    }
    rewrite_range(in.first_region(loop));
    for (std::size_t open = ordered.size() + (free.empty() ? 0 : 1); open > 0; --open)
      out.end_loop();
  }

  std::map<Id, Dependence> dependences_;  // by loop
};

}  // namespace

Module order_iterations(const Module& module, Assumptions& assumptions) {
  OrderIterations pass(module, assumptions);
  return pass.has_work() ? pass.run() : module;
}

}  // namespace taichi_like::codegen
