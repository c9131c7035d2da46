// Removes a parallel loop's axes of length 1, such as a batch of one simulation. Lanes follow the
// last axis, and along such a one all but the first would be idle.
//
//   parallel (%i = 0 to 99, %b = 0 to 1) {           parallel (%i = 0 to 99) {
//     store @0[%i, %b], %x                     =>      store @0[%i, 0], %x
//   }                                                }
#include "codegen/analysis/values.h"
#include "codegen/ir/rewriter.h"
#include "codegen/passes/passes.h"

namespace taichi_like::codegen {
namespace {

using namespace ir;

// The axes that stay. A loop needs at least one.
Values kept_axes(const Module& m, Id loop) {
  Values kept;
  for (std::uint32_t axis = 0; axis < m.rank(loop); ++axis) {
    if (constant_extent(m, loop, axis) != 1) kept.push_back(axis);
  }
  return kept.empty() ? Values{0} : kept;
}

bool has_unit_axes(const Module& m, Id id) {
  return m.op(id) == Op::Parallel && kept_axes(m, id).size() < m.rank(id);
}

class DropUnitAxes : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  void rewrite(Id id) override {
    if (!has_unit_axes(in, id)) return copy(id);
    const Values all = map(in.operands(id));
    const Values kept = kept_axes(in, id);
    Values bounds;
    for (const std::size_t axis : kept)
      bounds.insert(bounds.end(), {all[2 * axis], all[(2 * axis) + 1]});
    const Id loop = out.begin_parallel(bounds, in.block_size(id));
    std::size_t next = 0;
    for (std::size_t axis = 0; axis < in.rank(id); ++axis) {
      const bool stays = next < kept.size() && kept[next] == axis;
      bind(Module::argument(id, axis), stays ? Module::argument(loop, next++) : all[2 * axis]);
    }
    rewrite_range(in.first_region(id));
    out.end_loop();
  }
};

}  // namespace

Module drop_unit_axes(Module module) {
  for (Id id = 0; id < module.size(); id = module.next(id)) {
    if (has_unit_axes(module, id)) return DropUnitAxes(module).run();
  }
  return module;
}

}  // namespace taichi_like::codegen
