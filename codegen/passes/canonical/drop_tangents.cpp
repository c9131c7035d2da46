// Replaces each `tangent` by its first operand. The other operands matter only to autodiff.
#include "codegen/ir/rewriter.h"
#include "codegen/passes/passes.h"

namespace taichi_like::codegen {
namespace {

using namespace ir;

class DropTangents : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  void rewrite(Id id) override {
    in.op(id) == Op::Tangent ? bind(id, map(in.operand(id, 0))) : copy(id);
  }
};

}  // namespace

Module drop_tangents(const Module& module) { return DropTangents(module).run(); }

}  // namespace taichi_like::codegen
