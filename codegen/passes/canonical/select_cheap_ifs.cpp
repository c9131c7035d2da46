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
    const Id condition = map(in.operand(id, 0));
    const Values then_values = rewrite_region(in.first_region(id));
    const Values else_values = rewrite_region(in.second_region(id));
    for (std::size_t k = 0; k < then_values.size(); ++k) {
      bind(in.result(id, k), out.select(condition, then_values[k], else_values[k]));
    }
  }
};

}  // namespace

Module select_cheap_ifs(const Module& module) { return SelectCheapIfs(module).run(); }

}  // namespace taichi_like::codegen
