// Makes a short last axis an inner loop, so that lanes follow the axis before it. A loop whose size
// is known is left alone, since it can be flattened instead.
//
//   parallel (%i = 0 to $0, %k = 0 to 2) {           parallel (%i = 0 to $0) {
//     store @0[%i, %k], %x                     =>      for (%k = 0 to 2) { store @0[%i, %k], %x }
//   }                                                }
#include "codegen/analysis/cooperation.h"
#include "codegen/analysis/values.h"
#include "codegen/ir/rewriter.h"
#include "codegen/passes/passes.h"

namespace taichi_like::codegen {
namespace {

using namespace ir;

bool has_short_axis(const Module& m, Id id, std::int64_t longest) {
  return m.op(id) == Op::Parallel && m.rank(id) > 1 && !constant_trips(m, id) &&
         constant_extent(m, id, m.rank(id) - 1).value_or(longest + 1) <= longest &&
         !is_cooperative(m, id);
}

class SinkShortAxes : public Rewriter {
 public:
  SinkShortAxes(const Module& module, std::int64_t longest) : Rewriter(module), longest_(longest) {}

 private:
  void rewrite(Id id) override {
    if (!has_short_axis(in, id, longest_)) return copy(id);
    const Values bounds = map(in.operands(id));
    const std::size_t last = in.rank(id) - 1;
    bind_arguments(id, out.begin_parallel(Ids(bounds).first(2 * last), in.block_size(id)), last);
    bind(Module::argument(id, last), Module::argument(out.begin_for(Ids(bounds).last(2)), 0));
    rewrite_range(in.first_region(id));
    out.end_loop();
    out.end_loop();
  }

  std::int64_t longest_;
};

}  // namespace

Module sink_short_axes(Module module, const Costs& costs) {
  for (Id id = 0; id < module.size(); id = module.next(id)) {
    if (has_short_axis(module, id, costs.max_sunk_axis))
      return SinkShortAxes(module, costs.max_sunk_axis).run();
  }
  return module;
}

}  // namespace taichi_like::codegen
