// Moves the body of an inner loop's `if a and b` to where `b` is computed, so that it reuses what
// `b` has loaded and computed, such as a neighbour's distance:
//
//   %both = if %a { ...; yield %b } else { yield %a }     =>     if %a {
//   if %both { ... }                                               ...; if %b { ... }
//                                                                }
#include <algorithm>
#include <functional>

#include "codegen/analysis/operands.h"
#include "codegen/analysis/values.h"
#include "codegen/ir/rewriter.h"
#include "codegen/passes/passes.h"

namespace taichi_like::codegen {
namespace {

using namespace ir;

class NestConditions : public Rewriter {
 public:
  explicit NestConditions(const Module& module)
      : Rewriter(module), users_(module.size()), is_deferred_(module.size()) {
    for (Id id = 0; id < in.size(); ++id) {
      for (const Id operand : in.operands(id)) ++users_[operand];
    }
    Id inner_end = 0;
    for (Id id = 0; id < in.size(); ++id) {
      const Op op = in.op(id);
      if (op == Op::For || op == Op::While) inner_end = std::max(inner_end, in[id].ref);
      if (op == Op::If && id < inner_end && follows_its_condition(id))
        is_deferred_[in[in.operand(id, 0)].ref] = true;
    }
  }

  bool has_work() const { return std::ranges::count(is_deferred_, true) != 0; }

 private:
  bool is_blank(Range range) const {
    for (Id id = range.begin; id < range.end; ++id) {
      if (!is_ambient(in.op(id)) && in.op(id) != Op::Nop) return false;
    }
    return true;
  }

  // Whether an If with an empty else-part directly follows the `and` that only it uses.
  bool follows_its_condition(Id id) const {
    const Id condition = in.operand(id, 0);
    if (first_term(in, condition, true) == kNoId) return false;
    const Id test = in[condition].ref;
    const auto passed_on = std::ranges::count(in.operands(in[id].ref), condition);
    return in[test].count == 1 && users_[condition] == 1 + passed_on &&
           is_blank({condition + 1, id}) && is_blank(in.second_region(test)) &&
           is_blank(in.second_region(id)) && has_op(in, test, Op::Load);
  }

  void rewrite(Id id) override {
    if (is_deferred_[id]) return;
    if (in.op(id) != Op::If || !is_nested(in.operand(id, 0))) return copy(id);
    bind(in.operand(id, 0), out.boolean(false));
    const Values otherwise = map(in.operands(in[id].ref));
    bind_results(id, under(in.operand(id, 0), otherwise,
                           [&] { return rewrite_region(in.first_region(id)); }));
  }

  bool is_nested(Id condition) const {
    return in.op(condition) == Op::Result && is_deferred_[in[condition].ref];
  }

  // Returns the values of `body` where the condition holds, and `otherwise` elsewhere.
  Values under(Id condition, Ids otherwise, const std::function<Values()>& body) {
    const auto guarded = [&](Id truth) {
      out.begin_if(truth);
      return out.end_if(body(), otherwise);
    };
    if (!is_nested(condition)) return guarded(map(condition));
    const Id test = in[condition].ref;
    return under(in.operand(test, 0), otherwise,
                 [&] { return guarded(rewrite_region(in.first_region(test)).front()); });
  }

  std::vector<int> users_;
  std::vector<bool> is_deferred_;  // the Ifs of `and`s that are written around their user
};

}  // namespace

Module nest_conditions(Module module) {
  NestConditions pass(module);
  if (!pass.has_work()) return module;
  return pass.run();
}

}  // namespace taichi_like::codegen
