// Gives a SIMD loop a second body for vectors that lie away from the edges of its range. There,
// boundary tests are constants, and a clamped or wrapped index has a constant stride, so that a
// gather becomes a plain load.
#include <algorithm>
#include <limits>
#include <map>
#include <optional>

#include "codegen/analysis/interior.h"
#include "codegen/analysis/values.h"
#include "codegen/ir/rewriter.h"
#include "codegen/passes/passes.h"

namespace taichi_like::codegen {
namespace {

using namespace ir;

struct Span {
  std::int64_t lowest = std::numeric_limits<std::int32_t>::min();
  std::int64_t highest = std::numeric_limits<std::int32_t>::max();
};

class SplitInteriors : public Rewriter {
 public:
  SplitInteriors(const Module& module, const Costs& costs) : Rewriter(module) {
    for (const Id task : in.tasks()) {
      const Plan& plan = in.plan(task);
      if (plan.lanes == 1) continue;
      const Id loop = in.loop_of(task);
      const Id size = hot_length(in, loop);
      const auto row = plan.flatten ? std::nullopt : constant_extent(in, loop, in.rank(loop) - 1);
      if (size > costs.max_interior_size_for_indices ||
          (row && *row <= 2 * std::int64_t{plan.lanes}))
        continue;
      Interior interior(in, loop);
      // In a flattened loop with short rows, every vector would touch an edge of the last axis.
      if (plan.flatten && interior.depends_on_row_ends()) continue;
      const Id most = std::max(costs.max_interior_size_for_tests,
                               costs.max_interior_size_per_test * settled_ifs(loop, interior));
      if (interior.simplifies_index() || (interior.simplifies_test() && size <= most)) {
        interiors_.emplace(loop, std::move(interior));
      }
    }
  }

  bool has_work() const { return !interiors_.empty(); }

 private:
  Id settled_ifs(Id loop, const Interior& interior) const {
    Id count = 0;
    for (Id id = loop; id < in[loop].ref; ++id)
      count += in.op(id) == Op::If && interior.outcomes().contains(in.operand(id, 0)) ? 1 : 0;
    return count;
  }

  void rewrite(Id id) override {
    if (const auto found = interiors_.find(id); found != interiors_.end()) {
      return split(id, found->second);
    }
    const Interior::Outcome* outcome = outcome_of(id);
    if (outcome == nullptr) return copy(id);
    bind(id, outcome->operand == kNoId ? out.boolean(outcome->truth)
                                       : less(outcome->operand, outcome->lap));
  }

  const Interior::Outcome* outcome_of(Id id) const {
    if (assumed_ == nullptr) return nullptr;
    const auto found = assumed_->outcomes().find(id);
    return found == assumed_->outcomes().end() ? nullptr : &found->second;
  }

  Id less(Id value, Id lap) {
    return lap == kNoId ? map(value) : out.binary(Op::Sub, map(value), map(lap));
  }

  void split(Id loop, const Interior& interior) {
    const Id new_loop = out.begin_parallel(map(in.operands(loop)), in.block_size(loop));
    bind_arguments(loop, new_loop, in.rank(loop));
    assumed_ = &interior;
    compute_conditions_operands(loop);
    const Id inside = all_conditions(new_loop);
    const bool has_edges = inside != out.boolean(true);
    if (has_edges) out.begin_if(out.every(inside));
    rewrite_range(in.first_region(loop));
    assumed_ = nullptr;
    if (has_edges) {
      out.begin_else();
      rewrite_range(in.first_region(loop));
      out.end_if();
    }
    out.end_loop();
  }

  // Emits the conditions' operands. Each may assume the earlier conditions, since all must hold.
  void compute_conditions_operands(Id loop) {
    std::vector<bool> needed(in[loop].ref - loop);
    const auto need = [&](Id id) {
      if (id != kNoId && in.contains(loop, id)) needed[id - loop] = true;
    };
    for (Id id = in[loop].ref - 1; id > loop; --id) {
      if (const Interior::Outcome* outcome = outcome_of(id)) {
        for (const Interior::Condition& condition : outcome->conditions) {
          need(condition.position);
          need(condition.bound);
        }
        if (needed[id - loop]) need(outcome->operand);
      } else if (needed[id - loop]) {
        std::ranges::for_each(in.operands(id), need);
        if (in.op(id) == Op::Result) need(in[id].ref);
      }
    }
    for (Id id = loop + 1; id < in[loop].ref; ++id) {
      if (needed[id - loop] && info(in.op(id)).form != Form::Marker) visit(id);
    }
  }

  // The conjunction of all conditions. Constant bounds on one value merge into at most two tests.
  Id all_conditions(Id new_loop) {
    Id all = out.boolean(true);
    const auto require = [&](Op order, Id low, Id high) {
      all = out.binary(Op::And, all, out.binary(order, low, high));
    };
    std::map<Id, Span> spans;
    for (const auto& [id, outcome] : assumed_->outcomes()) {
      for (const Interior::Condition& condition : outcome.conditions) {
        const Id position = less(condition.position, condition.lap);
        const Id bound = condition.bound == kNoId ? number(0) : map(condition.bound);
        const auto [root, offset] = peel(out.module(), position);
        const auto limit = out.module().integer(bound);
        if (limit && root != kNoId) {
          narrow(spans[root], condition, *limit, offset);
        } else {
          require(condition.strict ? Op::Lt : Op::Le, condition.above ? bound : position,
                  condition.above ? position : bound);
        }
      }
    }
    for (const auto& [root, span] : spans) {
      if (span.lowest > span.highest) return out.boolean(false);
      const Span known = known_span(new_loop, root);
      if (span.lowest > known.lowest) require(Op::Le, number(span.lowest), root);
      if (span.highest < known.highest) require(Op::Le, root, number(span.highest));
    }
    return all;
  }

  // Narrows `span` to the roots for which root + offset meets the condition without overflow.
  static void narrow(Span& span, const Interior::Condition& condition, std::int64_t limit,
                     std::int64_t offset) {
    Span sum;
    const int gap = condition.strict ? 1 : 0;
    (condition.above ? sum.lowest : sum.highest) = condition.above ? limit + gap : limit - gap;
    span = {std::max(span.lowest, sum.lowest - offset),
            std::min(span.highest, sum.highest - offset)};
  }

  Span known_span(Id new_loop, Id value) const {
    const Module& m = out.module();
    Span span;
    if (m.op(value) != Op::Argument || m[value].ref != new_loop) return span;
    const Ids bounds = m.operands(new_loop).subspan(std::size_t{2} * (value - new_loop - 1));
    return {m.integer(bounds[0]).value_or(span.lowest),
            m.integer(bounds[1]).value_or(span.highest) - 1};
  }

  Id number(std::int64_t value) { return out.integer(Type::I32, value); }

  std::map<Id, Interior> interiors_;  // by loop
  const Interior* assumed_ = nullptr;
};

}  // namespace

Module split_interiors(const Module& module, const Costs& costs) {
  SplitInteriors pass(module, costs);
  return pass.has_work() ? pass.run() : module;
}

}  // namespace taichi_like::codegen
