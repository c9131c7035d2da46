// Makes an inner loop another axis of the enclosing parallel loop, if it is all of the work and has
// no loop-carried dependence. `for i: for j:` then runs like `ndrange`, with lanes along a row.
#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "codegen/analysis/footprint.h"
#include "codegen/analysis/hazards.h"
#include "codegen/analysis/locality.h"
#include "codegen/analysis/operands.h"
#include "codegen/analysis/values.h"
#include "codegen/ir/rewriter.h"
#include "codegen/passes/passes.h"

namespace taichi_like::codegen {
namespace {

using namespace ir;

constexpr std::size_t kMaxRank = 6;

using Nests = std::map<Id, Id>;  // the inner loop, by the parallel one

class CollapseLoops : public Rewriter {
 public:
  CollapseLoops(const Module& module, const Nests& nests) : Rewriter(module), nests_(nests) {}

  // The output's loop for each of the input's.
  const std::map<Id, Id>& collapsed() const { return collapsed_; }

 private:
  void rewrite(Id id) override {
    const auto found = nests_.find(id);
    if (found == nests_.end()) return copy(id);
    const Id inner = found->second;
    Values bounds = map(in.operands(id));
    for (const Id step : steps_to(in, id, in.operands(inner))) visit(step);
    for (const Id bound : in.operands(inner)) bounds.push_back(map(bound));
    out.set_location(in[id].location);
    const Id loop = out.begin_parallel(bounds, in.block_size(id));
    collapsed_[id] = loop;
    bind_arguments(id, loop, in.rank(id));
    bind(Module::argument(inner, 0), Module::argument(loop, in.rank(id)));
    rewrite_range({in.first_region(id).begin, inner});
    rewrite_range(in.first_region(inner));
    out.end_loop();
  }

  const Nests& nests_;
  std::map<Id, Id> collapsed_;
};

// The For that ends the loop's body, if only a little arithmetic and loading comes before it.
Id sole_inner_loop(const Module& m, Id loop, const Costs& costs) {
  const Range body = m.first_region(loop);
  Id inner = body.begin;
  while (inner < body.end && (is_pure(m.op(inner)) || m.op(inner) == Op::Load ||
                              m.op(inner) == Op::Check || m.op(inner) == Op::Nop)) {
    inner = m.next(inner);
  }
  if (m.op(inner) != Op::For || m[inner].count != 0 || m.rank(inner) != 1 ||
      m.type(m.operand(inner, 0)) != m.type(m.operand(loop, 0)) || !is_long_axis(m, inner, 0) ||
      estimate_cost(m, {body.begin, inner}) > costs.max_collapsed_preamble_cost) {
    return kNoId;
  }
  for (Id id = m.next(inner); id < body.end; id = m.next(id)) {
    if (!is_pure(m.op(id)) && m.op(id) != Op::Nop) return kNoId;
  }
  const Footprint footprint(m, loop);
  const auto is_invariant = [&](Id bound) { return footprint.is_invariant(bound); };
  return std::ranges::all_of(m.operands(inner), is_invariant) ? inner : kNoId;
}

// Counts the writes that need no atomic.
std::size_t owned_writes(const Module& m, Id loop) {
  const Footprint footprint(m, loop);
  std::size_t count = 0;
  for (const auto& [buffer, accesses] : footprint.accesses()) {
    const Values writes = footprint.writes(accesses);
    if (writes.empty()) continue;
    for (const Values& group : footprint.disjoint_groups(writes))
      count += footprint.is_owned(group) ? group.size() : 0;
  }
  return count;
}

// An axis of unknown length may be very short, so collapsing pays only if it improves locality.
bool is_profitable(const Module& m, Id loop) {
  const std::size_t last = m.rank(loop) - 1;
  const std::vector<std::int64_t> jumps = jumps_by_axis(m, loop);
  return constant_extent(m, loop, last) || jumps[last] < jumps[last - 1];
}

// The dependence test needs the collapsed loop, so collapse candidates and keep those that pass.
std::optional<Module> collapse_once(const Module& m, const Costs& costs) {
  Nests nests;
  for (Id id = 0; id < m.size(); id = m.next(id)) {
    if (m.op(id) != Op::Parallel || m.rank(id) >= kMaxRank) continue;
    if (const Id inner = sole_inner_loop(m, id, costs); inner != kNoId) nests[id] = inner;
  }
  if (nests.empty()) return std::nullopt;
  CollapseLoops pass(m, nests);
  Module trial = pass.run();
  const Uses uses(trial);
  for (const auto& [before, after] : pass.collapsed()) {
    const bool is_sound =
        trial.op(after) == Op::Parallel && is_order_independent(trial, after, uses);
    if (!is_sound || owned_writes(trial, after) < owned_writes(m, before) ||
        !is_profitable(trial, after))
      nests.erase(before);
  }
  if (nests.empty()) return std::nullopt;
  if (nests.size() < pass.collapsed().size()) return CollapseLoops(m, nests).run();
  return trial;
}

}  // namespace

Module collapse_loops(Module module, const Costs& costs) {
  while (std::optional<Module> collapsed = collapse_once(module, costs))
    module = *std::move(collapsed);
  return module;
}

}  // namespace taichi_like::codegen
