// Removes SIMT operations, for a target that has no warps. Those in dead branches are gone by now.
// A program uses a thread's number to pick memory that no running iteration shares, which SIMD
// lanes would. So such a loop runs in order, as thread 0. Any other operation is refused.
//
//   parallel (%i = 0 to 9) {                   for (%i = 0 to 9) {
//     %t = simt thread_in_grid         =>        store @0[0], %i
//     store @0[%t], %i                         }
//   }
#include "codegen/ir/refusal.h"
#include "codegen/ir/rewriter.h"
#include "codegen/ir/simt.h"
#include "codegen/passes/passes.h"

namespace taichi_like::codegen {
namespace {

using namespace ir;

class LowerSimt : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  void rewrite(Id id) override {
    if (in.op(id) == Op::Parallel && has_simt(id)) return run_in_order(id);
    if (in.op(id) != Op::Simt) return copy(id);
    if (static_cast<SimtKind>(in[id].imm) != SimtKind::ThreadInGrid) {
      refuse(in.signature, in[id].location,
             "uses ti.simt, which needs CUDA, and is compiled for the CPU. Call ti.init(ti.cuda), "
             "or put this code under `if ti.static(ti.cfg.arch == ti.cuda)`.");
    }
    bind(id, out.integer(Type::I32, 0));
  }

  bool has_simt(Id loop) const {
    for (Id id = loop; id < in[loop].ref; ++id) {
      if (in.op(id) == Op::Simt) return true;
    }
    return false;
  }

  void run_in_order(Id loop) {
    const Values bounds = map(in.operands(loop));
    for (std::size_t axis = 0; axis < in.rank(loop); ++axis) {
      const Id inner = out.begin_for(Ids(bounds).subspan(2 * axis, 2));
      bind(Module::argument(loop, axis), Module::argument(inner, 0));
    }
    rewrite_range(in.first_region(loop));
    for (std::size_t axis = 0; axis < in.rank(loop); ++axis) out.end_loop();
  }
};

}  // namespace

Module lower_simt(const Module& module) { return LowerSimt(module).run(); }

}  // namespace taichi_like::codegen
