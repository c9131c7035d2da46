// Accumulates an inner loop's additions to one element of a gradient, and adds the sum once, after
// the loop or after its last unrolled iteration. This is the adjoint of hoisting a load. It applies
// only to forgiving buffers, because the addition happens even if no iteration reached it, at an
// index that may be out of range.
#include <algorithm>
#include <map>
#include <utility>

#include "codegen/analysis/cooperation.h"
#include "codegen/analysis/footprint.h"
#include "codegen/analysis/operands.h"
#include "codegen/analysis/values.h"
#include "codegen/ir/rewriter.h"
#include "codegen/passes/passes.h"

namespace taichi_like::codegen {
namespace {

using namespace ir;

class SinkAdditions : public Rewriter {
 public:
  explicit SinkAdditions(const Module& module) : Rewriter(module), uses_(module) {
    for (Id id = 0; id < in.size(); id = in.next(id)) {
      if (in.op(id) != Op::Parallel || !has_op(in, id, Op::Atomic) ||
          has_op(in, id, Op::Function) || may_fail(in, id) || is_cooperative(in, id)) {
        continue;
      }
      study(id);
    }
  }

  bool has_work() const { return !sunk_.empty() || !successors_.empty(); }

 private:
  Values place_of(Id atomic) const {
    const Access access = in.access(atomic);
    Values place(access.indices.begin(), access.indices.end());
    place.push_back(access.component);
    return place;
  }

  Values key_of(Id atomic) const {
    Values key = place_of(atomic);
    key.insert(key.end(), {in[atomic].ref, in[atomic].count});
    return key;
  }

  // The additions that nothing in the loop observes, except those that get a register anyway.
  std::vector<bool> find_candidates(Id parallel) const {
    const Footprint footprint(in, parallel);
    const auto is_invariant = [&](Id value) { return footprint.is_invariant(value); };
    std::vector<bool> found(in[parallel].ref - parallel);
    for (const auto& [buffer, accesses] : footprint.accesses()) {
      const Buffer& target = in.buffer(buffer);
      if (!target.forgiving || target.trusted || target.may_alias) continue;
      for (const Values& group : footprint.disjoint_groups(accesses)) {
        if (in[group.front()].combine != Op::Add || !only_accumulate(in, group, uses_)) continue;
        for (const Id id : group)
          found[id - parallel] = !std::ranges::all_of(place_of(id), is_invariant);
      }
    }
    return found;
  }

  void study(Id parallel) {
    const std::vector<bool> candidates = find_candidates(parallel);
    // For each value, the latest impure instruction that it depends on.
    Values sources(candidates.size());
    const auto source_of = [&](Ids values) {
      Id last = 0;
      for (const Id value : values) {
        if (in.contains(parallel, value)) last = std::max(last, sources[value - parallel]);
      }
      return last;
    };
    Values open;
    std::map<Values, Id> latest;  // in straight-line code
    for (Id id = parallel + 1; id < in[parallel].ref; ++id) {
      sources[id - parallel] = is_pure(in.op(id)) ? source_of(in.operands(id)) : id;
      if (is_loop(in.op(id))) open.push_back(id);
      if (!open.empty() && in[open.back()].ref == id) open.pop_back();
      if (is_region(in.op(id)) || in.op(id) == Op::Yield) latest.clear();
      if (!candidates[id - parallel]) continue;
      const auto outermost = std::ranges::upper_bound(open, source_of(place_of(id)));
      if (outermost != open.end()) {
        sunk_[*outermost].push_back(id);
      } else if (const auto [entry, is_new] = latest.try_emplace(key_of(id), id); !is_new) {
        successors_[std::exchange(entry->second, id)] = id;
      }
    }
  }

  Id number(std::uint32_t k) { return out.integer(Type::I32, k); }

  void rewrite(Id id) override {
    if (const auto loop = sunk_.find(id); loop != sunk_.end()) return sink(id, loop->second);
    if (successors_.contains(id) || partial_sums_.contains(id)) return merge_into_next(id);
    const auto sum = sums_.find(id);
    if (sum == sums_.end()) return copy(id);
    for (std::uint32_t k = 0; k < in[id].count; ++k)
      out.update(Op::Add, sum->second, number(k), map(in.access(id).values[k]));
  }

  void merge_into_next(Id atomic) {
    const Access access = in.access(atomic);
    Values values = map(access.values);
    if (const auto earlier = partial_sums_.extract(atomic)) {
      for (std::size_t k = 0; k < values.size(); ++k)
        values[k] = out.binary(Op::Add, earlier.mapped()[k], values[k]);
    }
    if (const auto next = successors_.find(atomic); next != successors_.end()) {
      partial_sums_[next->second] = std::move(values);
      return;
    }
    const Values indices = map(access.indices);
    out.atomic(Op::Add, access.buffer, indices, map(access.component), values);
  }

  void sink(Id loop, Ids atomics) {
    std::map<Values, Id> locals;
    Values firsts;
    for (const Id id : atomics) {
      const auto [entry, is_new] = locals.try_emplace(key_of(id));
      if (is_new) {
        entry->second = out.local(in.type(id), in[id].count);
        firsts.push_back(id);
      }
      sums_[id] = entry->second;
    }
    copy(loop);
    for (const Id id : firsts) {
      for (const Id step : steps_to(in, loop, place_of(id))) visit(step);
      out.set_location(in[id].location);
      const Access access = in.access(id);
      Values totals;
      for (std::uint32_t k = 0; k < access.count; ++k)
        totals.push_back(out.get(sums_[id], number(k)));
      const Values indices = map(access.indices);
      out.atomic(Op::Add, access.buffer, indices, map(access.component), totals);
    }
  }

  Uses uses_;
  std::map<Id, Values> sunk_;          // atomics, by the loop that they sink out of
  std::map<Id, Id> sums_;              // the output's locals, by atomic
  std::map<Id, Id> successors_;        // the next atomic at the same address
  std::map<Id, Values> partial_sums_;  // the output's sums so far, by the next atomic
};

}  // namespace

Module sink_additions(Module module) {
  SinkAdditions pass(module);
  if (!pass.has_work()) return module;
  return drop_dead_code(promote_locals(pass.run()));
}

}  // namespace taichi_like::codegen
