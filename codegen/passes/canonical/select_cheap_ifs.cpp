// Replaces an `if` whose branches are a few pure operations by selects. Most come from a
// short-circuit `and` or `or`, which later stages analyse far better as plain logic.
#include "codegen/analysis/values.h"
#include "codegen/ir/rewriter.h"
#include "codegen/passes/passes.h"

namespace taichi_like::codegen {
namespace {

using namespace ir;

constexpr double kMaxCost = 8;

class SelectCheapIfs : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  void rewrite(Id id) override {
    if (in.op(id) != Op::If || !is_speculable(in, in.first_region(id), kMaxCost) ||
        !is_speculable(in, in.second_region(id), kMaxCost)) {
      return copy(id);
    }
    copy_as_selects(id);
  }
};

}  // namespace

Module select_cheap_ifs(const Module& module) { return SelectCheapIfs(module).run(); }

}  // namespace taichi_like::codegen
