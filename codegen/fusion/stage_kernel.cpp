#include "codegen/fusion/stage_kernel.h"

#include <algorithm>

#include "codegen/ir/rewriter.h"

namespace taichi_like::codegen::fusion {
namespace {

using namespace ir;

class StageKernel : public Rewriter {
 public:
  StageKernel(const Module& module, const Stage& stage) : Rewriter(module), stage_(stage) {
    for (std::size_t k = 0; k < 2 * kTiledAxes; ++k) tile_.push_back(out.add_param(Type::I32));
  }

 private:
  void rewrite(Id id) override {
    if (in.op(id) == Op::Parallel) {
      if (id == stage_.loop) rewrite_loop(id);
    } else if (in.op(id) != Op::Store || std::ranges::count(stage_.writes, id, &Write::store) != 0) {
      copy(id);
    }
  }

  void rewrite_loop(Id loop) {
    Values bounds = map(in.operands(loop));
    const Type type = out.type(bounds.front());
    for (std::size_t k = 0; k < tile_.size(); ++k) {
      const Placement& axis = stage_.axes[k / 2];
      if (axis.loop_axis == Placement::kFace) continue;
      Id& bound = bounds[(std::size_t{2} * axis.loop_axis) + (k % 2)];
      const Id edge = out.binary(Op::Sub, out.cast(type, tile_[k]), out.integer(type, axis.shift));
      bound = out.binary(k % 2 == 0 ? Op::Max : Op::Min, edge, bound);
    }
    bind_arguments(loop, out.begin_parallel(bounds), in.rank(loop));
    rewrite_range(in.first_region(loop));
    out.end_loop();
  }

  const Stage& stage_;
  Values tile_;
};

}  // namespace

Module stage_kernel(const Sweeps& sweeps, const Stage& stage) {
  return StageKernel(sweeps.module_of(stage), stage).run();
}

}  // namespace taichi_like::codegen::fusion
