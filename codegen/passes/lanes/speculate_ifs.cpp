// Replaces a light `if` on a float's value by selects, in an inner loop with lanes. Whether any of
// a vector's neighbours is in reach is hard to predict, and a wrong guess costs more than the work
// that it would skip. Loads move out of the `if`, so this runs before range checks are added.
#include <algorithm>

#include "codegen/analysis/operands.h"
#include "codegen/analysis/values.h"
#include "codegen/analysis/variance.h"
#include "codegen/ir/rewriter.h"
#include "codegen/passes/passes.h"

namespace taichi_like::codegen {
namespace {

using namespace ir;

constexpr double kMaxCost = 120;

class SpeculateIfs : public Rewriter {
 public:
  explicit SpeculateIfs(const Module& module) : Rewriter(module), is_speculated_(module.size()) {
    for (Id loop = 0; loop < in.size(); ++loop) {
      if (in.lanes(loop).width == 1) continue;
      const Variance variance(in, loop);
      for (Id id = loop; id < in[loop].ref; ++id) {
        is_speculated_[id] = in.op(id) == Op::If && variance.diverges(id) &&
                             estimate_cost(in, {id, in.next(id)}) <= kMaxCost &&
                             is_harmless(id, loop, variance);
      }
    }
  }

  bool has_work() const { return std::ranges::count(is_speculated_, true) != 0; }

 private:
  // A test of an integer, such as a particle's material, stays: it usually gives all lanes one
  // answer.
  bool is_harmless(Id branch, Id loop, const Variance& variance) const {
    const auto is_plain = [&](Id index) {
      return index == Module::argument(loop, 0) || variance.is_uniform(index);
    };
    for (Id id = branch; id < in[branch].ref; ++id) {
      const Op op = in.op(id);
      const bool can_run =
          op == Op::If ? tests_a_float(in, in.operand(id, 0))
          : op == Op::Load
              ? !in.buffer(in[id].ref).trusted && in.constant(in.access(id).component) &&
                    std::ranges::all_of(in.access(id).indices, is_plain)
              : (is_pure(op) && !is_library_call(op)) || info(op).form == Form::Marker;
      if (!can_run) return false;
    }
    return true;
  }

  void rewrite(Id id) override { is_speculated_[id] ? copy_as_selects(id) : copy(id); }

  std::vector<bool> is_speculated_;  // by If
};

}  // namespace

Module speculate_ifs(Module module) {
  SpeculateIfs pass(module);
  if (!pass.has_work()) return module;
  return pass.run();
}

}  // namespace taichi_like::codegen
