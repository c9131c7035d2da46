// Threads add to a shared float sum in no fixed order. In deterministic mode, a loop with such a
// sum that got no private copy therefore runs on one thread, with SIMD lanes and plain updates.
#include "codegen/analysis/values.h"
#include "codegen/ir/rewriter.h"
#include "codegen/passes/passes.h"

namespace taichi_like::codegen {
namespace {

using namespace ir;

class SerialiseSums : public Rewriter {
 public:
  explicit SerialiseSums(const Module& module) : Rewriter(module), uses_(module) {}

 private:
  bool shares_a_sum(Id task) const {
    for (Id id = task; id < in[task].ref; ++id) {
      const Instruction& at = in[id];
      if (at.combine == Op::Add && at.strategy == Strategy::Shared && is_float(at.type) &&
          !uses_.any_result_used(id)) {
        return true;
      }
    }
    return false;
  }

  void rewrite(Id id) override {
    if (in.op(id) == Op::Task) {
      is_serial_ = shares_a_sum(id);
      out.begin_task(
          is_serial_ ? Plan{.serial = true, .reason = "one thread keeps its float sums in order"}
                     : in.plan(id));
      rewrite_range(in.first_region(id));
      out.end_task();
    } else if (is_serial_ && in.op(id) == Op::Atomic && in[id].strategy == Strategy::Shared) {
      copy_access(id, in[id].ref, Strategy::Private);
    } else {
      copy(id);
    }
  }

  Uses uses_;
  bool is_serial_ = false;
};

}  // namespace

Module serialise_sums(const Module& module) { return SerialiseSums(module).run(); }

}  // namespace taichi_like::codegen
