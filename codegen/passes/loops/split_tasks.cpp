// Splits a kernel at its parallel loops into tasks, which are launched separately. A value that a
// later task needs is rematerialised there if that is cheap and safe, so that a preamble seldom
// needs its own launch. Other values are spilled to scratch memory.
#include <algorithm>
#include <map>
#include <set>

#include "codegen/ir/rewriter.h"
#include "codegen/passes/passes.h"

namespace taichi_like::codegen {
namespace {

using namespace ir;

class SplitTasks : public Rewriter {
 public:
  SplitTasks(const Module& module, const Costs& costs)
      : Rewriter(module), max_cost_(costs.max_recomputed_cost), cost_(module.size()) {
    price_values();
    for (Id id = 0; id < in.size(); id = in.next(id)) {
      const bool follows_serial = !pieces_.empty() && in.op(pieces_.back().begin) != Op::Parallel;
      if (!follows_serial || in.op(id) == Op::Parallel) pieces_.push_back({id, id});
      pieces_.back().end = in.next(id);
    }
    for (const Range piece : pieces_) {
      for (const Id value : imports(piece)) {
        if (cost_[value] <= max_cost_ || spilled_.contains(value)) continue;
        spilled_[value] = add_scratch(out.signature(), in.type(value), 1);
      }
    }
  }

 private:
  void price_values() {
    Values last_write(in.signature.buffers.size());
    for (Id id = 0; id < in.size(); ++id) {
      if (in.op(id) == Op::Store || in.op(id) == Op::Atomic) last_write[in[id].ref] = id;
    }
    for (Id id = 0; id < in.size(); ++id) {
      const Instruction& at = in[id];
      const bool repeatable = is_pure(at.op) || (at.op == Op::Load && last_write[at.ref] <= id &&
                                                 !in.buffer(at.ref).may_alias);
      cost_[id] = repeatable ? info(at.op).cost : max_cost_ + 1;
      if (at.op == Op::Result) cost_[id] = cost_[at.ref];
      for (const Id operand : in.operands(id)) {
        cost_[id] = std::min(cost_[id] + cost_[operand], max_cost_ + 1);
      }
    }
  }

  // The earlier values that a piece uses, and those needed to rematerialise them.
  std::set<Id> imports(Range piece) const {
    std::set<Id> found;
    for (Id id = piece.begin; id < piece.end; ++id) {
      for (const Id operand : in.operands(id)) {
        if (operand < piece.begin) import(operand, found);
      }
    }
    return found;
  }

  void import(Id value, std::set<Id>& found) const {
    if (in.op(value) == Op::Result && cost_[value] <= max_cost_) value = in[value].ref;
    if (is_ambient(in.op(value)) || !found.insert(value).second) return;
    if (cost_[value] > max_cost_) return;
    for (const Id operand : in.operands(value)) import(operand, found);
  }

  void rewrite_range(Range range) override {
    if (range.end != in.size()) return Rewriter::rewrite_range(range);
    for (const Range piece : pieces_) rewrite_piece(piece);
  }

  void rewrite_piece(Range piece) {
    const Id zero = out.integer(Type::I32, 0);
    out.set_location(in[piece.begin].location);
    out.begin_task();
    for (const Id value : imports(piece)) {
      const auto spill = spilled_.find(value);
      spill == spilled_.end() ? copy(value)
                              : bind(value, out.load(spill->second, {}, zero, 1).front());
    }
    for (Id id = piece.begin; id < piece.end; id = in.next(id)) visit(id);
    for (auto spill = spilled_.lower_bound(piece.begin); spill != spilled_.lower_bound(piece.end);
         ++spill) {
      const Id value = map(spill->first);
      out.store(spill->second, {}, zero, {&value, 1});
    }
    out.end_task();
  }

  int max_cost_;
  std::vector<int> cost_;  // of computing a value from ambient ones alone
  std::vector<Range> pieces_;
  std::map<Id, BufferId> spilled_;
};

}  // namespace

Module split_tasks(const Module& module, const Costs& costs) {
  return SplitTasks(module, costs).run();
}

}  // namespace taichi_like::codegen
