// Replaces each poison by checks. A value that is always used is checked at its definition. For any
// other, the condition propagates through arithmetic and is checked at the uses:
//
//   %q = poison #0, %ok, %quotient             %r = select %c, %quotient, 0
//   %r = select %c, %q, 0               =>     check #0, (select %c, %ok, true)
//   store @0[], %r                             store @0[], %r
#include <map>
#include <set>

#include "codegen/analysis/discards.h"
#include "codegen/ir/rewriter.h"
#include "codegen/passes/passes.h"

namespace taichi_like::codegen {
namespace {

using namespace ir;

constexpr std::size_t kMaxCarried = 8;  // more would make a long chain of selects quadratic

class CheckPoison : public Rewriter {
 public:
  explicit CheckPoison(const Module& module)
      : Rewriter(module), is_always_used_(find_unconditional_uses(module)) {}

 private:
  using Conditions = std::map<Id, Id>;  // for each input poison, the output condition to check

  void rewrite_range(Range range) override {
    const std::size_t outer = trail_.size();
    Rewriter::rewrite_range(range);
    if (range.end != in.size()) check_operands(range.end);
    for (; trail_.size() > outer; trail_.pop_back()) checked_.erase(trail_.back());
  }

  void rewrite(Id id) override {
    if (in.op(id) == Op::Poison) {
      bind(id, map(in.operand(id, 1)));
    } else if (is_pure(in.op(id))) {
      copy(id);
    } else {
      check_operands(id);
      return copy(id);
    }
    Conditions conditions = inherited_by(id);
    if (in.op(id) == Op::Poison) {
      const Id holds = map(in.operand(id, 0));
      is_always_used_[id] ? check(id, holds) : void(conditions[id] = holds);
    }
    for (; conditions.size() > kMaxCarried; conditions.erase(conditions.begin()))
      check(conditions.begin()->first, conditions.begin()->second);
    if (!conditions.empty()) carried_[id] = std::move(conditions);
  }

  Conditions inherited_by(Id id) {
    Conditions all;
    for (std::size_t k = 0; k < in[id].operand_count; ++k) {
      const auto found = carried_.find(in.operand(id, k));
      if (found == carried_.end()) continue;
      const Id unused = is_discarded(id, k);
      for (const auto& [poison, holds] : found->second) {
        Id& whole = all.try_emplace(poison, out.boolean(true)).first->second;
        whole = out.binary(Op::And, whole, out.binary(Op::Or, holds, unused));
      }
    }
    return all;
  }

  Id is_discarded(Id id, std::size_t operand) {
    if (!may_discard(in, id, operand)) return out.boolean(false);
    const bool is_select = in.op(id) == Op::Select;
    const Id decider = in.operand(id, is_select ? 0 : 1 - operand);
    // If both operands are poisoned, only the first may short-circuit the other.
    if (!is_select && operand == 0 && carried_.contains(decider)) return out.boolean(false);
    const bool when_true = is_select ? operand == 2 : in.op(id) == Op::Or;
    return when_true ? map(decider) : out.unary(Op::Not, map(decider));
  }

  void check_operands(Id id) {
    for (const Id operand : in.operands(id)) {
      const auto found = carried_.find(operand);
      if (found == carried_.end()) continue;
      for (const auto& [poison, holds] : found->second) check(poison, holds);
    }
  }

  void check(Id poison, Id holds) {
    if (!checked_.insert(holds).second) return;
    trail_.push_back(holds);
    out.check(holds, in[poison].ref);
  }

  std::vector<bool> is_always_used_;
  std::map<Id, Conditions> carried_;  // by input value
  std::set<Id> checked_;              // output conditions already checked in the open regions
  Values trail_;
};

}  // namespace

Module check_poison(const Module& module) { return CheckPoison(module).run(); }

}  // namespace taichi_like::codegen
