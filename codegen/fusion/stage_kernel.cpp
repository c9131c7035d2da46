#include "codegen/fusion/stage_kernel.h"

#include <algorithm>

#include "codegen/ir/rewriter.h"

namespace taichi_like::codegen::fusion {
namespace {

using namespace ir;

class StageKernel : public Rewriter {
 public:
  StageKernel(const Sweeps& sweeps, const Stage& stage)
      : Rewriter(sweeps.module_of(stage)), stage_(stage), row_(sweeps.domain.back()) {
    for (std::size_t k = 0; k < 2 * kTiledAxes; ++k) tile_.push_back(out.add_param(Type::I32));
  }

 private:
  void rewrite(Id id) override {
    if (in.op(id) == Op::Parallel) {
      if (id == stage_.loop) rewrite_loop(id);
    } else if (in.op(id) != Op::Store ||
               std::ranges::count(stage_.writes, id, &Write::store) != 0) {
      copy(id);
    }
  }

  void rewrite_loop(Id loop) {
    Values bounds = map(in.operands(loop));
    const Type type = out.type(bounds.front());
    // A loop that skips the first cells of each row visits them all the same, and does nothing.
    const Placement& along = stage_.axes.back();
    const bool is_realigned =
        along.loop_axis + 1 == in.rank(loop) && row_.size() % kVectorCells == 0;
    const std::int64_t skipped = is_realigned ? (along.cells.begin - row_.begin) % kVectorCells : 0;
    const Id first = bounds[bounds.size() - 2];
    bounds[bounds.size() - 2] = out.binary(Op::Sub, first, out.integer(type, skipped));
    for (std::size_t k = 0; k < tile_.size(); ++k) {
      const Placement& axis = stage_.axes[k / 2];
      if (axis.loop_axis == Placement::kFace) continue;
      Id& bound = bounds[(std::size_t{2} * axis.loop_axis) + (k % 2)];
      const Id edge = out.binary(Op::Sub, out.cast(type, tile_[k]), out.integer(type, axis.shift));
      bound = out.binary(k % 2 == 0 ? Op::Max : Op::Min, edge, bound);
    }
    bind_arguments(loop, out.begin_parallel(bounds), in.rank(loop));
    if (skipped != 0)
      out.begin_if(out.binary(Op::Le, first, map(Module::argument(loop, along.loop_axis))));
    rewrite_range(in.first_region(loop));
    if (skipped != 0) out.end_if();
    out.end_loop();
  }

  const Stage& stage_;
  Cells row_;
  Values tile_;
};

}  // namespace

Module stage_kernel(const Sweeps& sweeps, const Stage& stage) {
  return StageKernel(sweeps, stage).run();
}

}  // namespace taichi_like::codegen::fusion
