// Implements ti.stop_grad. It covers its whole block, including earlier statements, so it is
// applied after the kernel is built.
#include <algorithm>
#include <ranges>

#include "codegen/autodiff/autodiff.h"
#include "codegen/ir/inliner.h"

namespace taichi_like::codegen {
namespace {

using namespace ir;

class StopGradients : public Inliner {
 public:
  StopGradients(const Module& module, std::span<const StoppedLoads> stops)
      : Inliner(module), stops_(stops) {}

 private:
  // A block covers the calls that it makes, but not later calls of a function that it called first.
  bool covers(Range block, Id id) const {
    for (const Id call : open_calls() | std::views::reverse) {
      if (in.callee(call) < block.begin && block.begin <= id && id < block.end) return true;
      id = call;
    }
    return block.begin <= id && id < block.end;
  }

  void rewrite(Id id) override {
    Inliner::rewrite(id);
    const auto is_stopped = [&](const StoppedLoads& stop) {
      return stop.buffer == in[id].ref && covers(stop.range, id);
    };
    if (in.op(id) != Op::Load || !is_float(in.type(id)) ||
        std::ranges::none_of(stops_, is_stopped)) {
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
