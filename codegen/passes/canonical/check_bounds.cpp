// In debug mode, makes any index out of range a failure, which ends its thread before the access.
#include "codegen/analysis/index_tests.h"
#include "codegen/ir/rewriter.h"
#include "codegen/passes/passes.h"

namespace taichi_like::codegen {
namespace {

using namespace ir;

class CheckBounds : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  void rewrite(Id id) override {
    if (is_access(in.op(id))) check_indices(in.access(id));
    copy(id);
  }

  void check_indices(const Access& access) {
    const Values indices = map(access.indices);
    const Id outside = out.unary(Op::Not, is_inside(out, access.buffer, indices));
    if (out.module().integer(outside) == 0) return;
    out.begin_if(outside);
    report_out_of_range(out, access.buffer, indices);
    out.end_if();
  }
};

}  // namespace

Module check_bounds(const Module& module) { return CheckBounds(module).run(); }

}  // namespace taichi_like::codegen
