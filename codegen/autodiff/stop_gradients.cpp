// Implements ti.stop_grad. It covers its whole block, including earlier statements, so it is
// applied after the kernel is built.
#include <algorithm>

#include "codegen/autodiff/autodiff.h"
#include "codegen/ir/rewriter.h"

namespace taichi_like::codegen {
namespace {

using namespace ir;

class StopGradients : public Rewriter {
 public:
  StopGradients(const Module& module, std::span<const StoppedLoads> stops)
      : Rewriter(module), stops_(stops) {}

 private:
  void rewrite(Id id) override {
    copy(id);
    const auto covers = [&](const StoppedLoads& stop) {
      return stop.buffer == in[id].ref && stop.range.begin <= id && id < stop.range.end;
    };
    if (in.op(id) != Op::Load || !is_float(in.type(id)) || std::ranges::none_of(stops_, covers)) {
      return;
    }
    for (Id result = in.result(id, 0); result < in.next(id); ++result) {
      bind(result, out.detach(map(result)));
    }
  }

  std::span<const StoppedLoads> stops_;
};

}  // namespace

Module stop_gradients(const Module& module, std::span<const StoppedLoads> stops) {
  return StopGradients(module, stops).run();
}

}  // namespace taichi_like::codegen
