// Replaces a light `if` on a float's value by selects, in an inner loop with lanes. Whether any of
// a vector's neighbours is in reach is hard to predict, and a wrong guess costs more than the work
// that it would skip. On a GPU with few threads it replaces the `if i != j` of an all-pairs loop,
// so that unrolled iterations overlap. Loads move out of the `if`, so this runs before range checks
// are added.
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
  SpeculateIfs(const Module& module, const Costs& costs)
      : Rewriter(module), is_speculated_(module.size()) {
    const std::int64_t few_threads = costs.stream_unrolling.few_threads;
    for (Id loop = 0; loop < in.size(); ++loop) {
      const bool has_few_threads =
          in.op(loop) == Op::Parallel &&
          constant_trips(in, loop).value_or(few_threads + 1) <= few_threads;
      if (in.lanes(loop).width == 1 && !has_few_threads) continue;
      const Variance variance(in, loop);
      Id inner_end = loop;
      for (Id id = loop; id < in[loop].ref; ++id) {
        if (in.op(id) == Op::For) inner_end = std::max(inner_end, in[id].ref);
        is_speculated_[id] = in.op(id) == Op::If && id < inner_end && variance.diverges(id) &&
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
    const auto is_worthwhile = [&](Id test) {
      return in.op(loop) == Op::For
                 ? tests_a_float(in, test)
                 : in.op(test) == Op::Ne && std::ranges::all_of(in.operands(test), is_plain);
    };
    for (Id id = branch; id < in[branch].ref; ++id) {
      const Op op = in.op(id);
      const bool can_run =
          op == Op::If ? is_worthwhile(in.operand(id, 0))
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

Module speculate_ifs(Module module, const Costs& costs) {
  SpeculateIfs pass(module, costs);
  if (!pass.has_work()) return module;
  return pass.run();
}

}  // namespace taichi_like::codegen
