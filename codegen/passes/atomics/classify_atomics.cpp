// Chooses a strategy for each atomic. A hardware atomic costs more than a loop's whole arithmetic,
// and most are not needed. The first rule that fits decides:
// - serial code, or an element that one iteration owns: a plain update;
// - a loop-invariant address: a register;
// - a small table of sums, on a target with thread blocks: a copy in each block.
#include <algorithm>
#include <set>

#include "codegen/analysis/cooperation.h"
#include "codegen/analysis/footprint.h"
#include "codegen/analysis/values.h"
#include "codegen/ir/atomics.h"
#include "codegen/ir/rewriter.h"
#include "codegen/passes/passes.h"

namespace taichi_like::codegen {
namespace {

using namespace ir;

class ClassifyAtomics : public Rewriter {
 public:
  ClassifyAtomics(const Module& module, const Target& target, const Threading& threading)
      : Rewriter(module), uses_(module), target_(target), threading_(threading) {}

 private:
  void rewrite(Id id) override {
    if (in.op(id) == Op::Task) is_serial_ = in.plan(id).serial;
    if (in.op(id) == Op::Parallel) {
      study_loop(id);
      copy(id);
      footprint_.reset();
    } else if (in.op(id) != Op::Atomic) {
      copy(id);
    } else if (!footprint_ || owned_.contains(id) ||
               (is_serial_ && !target_.capabilities().simd_lanes)) {
      update_in_place(id);
    } else if (cooperative_) {
      copy(id);
    } else if (is_reduction(id)) {
      copy_access(id, in[id].ref, Strategy::Register);
    } else if (in_block_[in[id].ref]) {
      copy_access(id, in[id].ref, Strategy::Block);
    } else {
      copy_access(id, in[id].ref,
                  threading_.single_thread || is_serial_ ? Strategy::Private : Strategy::Shared);
    }
  }

  void study_loop(Id loop) {
    const Footprint& footprint = footprint_.emplace(in, loop);
    cooperative_ = is_cooperative(in, loop);
    in_block_.assign(in.signature.buffers.size(), false);
    std::int64_t room = target_.costs().max_block_table_bytes;
    for (const auto& [buffer, accesses] : footprint.accesses()) {
      const Values writes = footprint.writes(accesses);
      if (writes.empty() || note_owned(writes)) continue;
      const std::int64_t bytes = span_of(in.buffer(buffer)) * byte_size(in.buffer(buffer).type);
      if (room == 0 || bytes > room || !is_table_of_sums(loop, accesses)) continue;
      in_block_[buffer] = true;
      room -= bytes;
    }
  }

  // Disjoint groups of writes, such as those to two time steps, are judged separately. Returns
  // whether all are owned.
  bool note_owned(Ids writes) {
    bool all = true;
    for (const Values& group : footprint_->disjoint_groups(writes)) {
      const bool is_owned = footprint_->is_owned(group);
      if (is_owned) owned_.insert(group.begin(), group.end());
      all &= is_owned;
    }
    return all;
  }

  bool is_table_of_sums(Id loop, Ids accesses) const {
    const Buffer& table = in.buffer(in[accesses.front()].ref);
    const std::int64_t enough = target_.costs().min_updates_per_table_entry * span_of(table);
    const auto only_adds = [&](Id id) {
      return in[id].combine == Op::Add && !uses_.any_result_used(id);
    };
    return table.kind == BufferKind::Field && !table.may_alias && bit_width(table.type) >= 32 &&
           constant_trips(in, loop).value_or(enough) >= enough &&
           std::ranges::all_of(accesses, only_adds);
  }

  bool is_reduction(Id id) const {
    const Access access = in.access(id);
    const auto invariant = [&](Id value) { return footprint_->is_invariant(value); };
    if (is_swap(in[id]) || in.buffer(access.buffer).may_alias || !invariant(access.component) ||
        !std::ranges::all_of(access.indices, invariant)) {
      return false;
    }
    // Threads flush their registers in no fixed order.
    if (threading_.fixed_order && is_float(in.type(id)) && in[id].combine == Op::Add) return false;
    // The update is deferred, so nothing in the loop may observe the target.
    return std::ranges::all_of(footprint_->accesses().at(access.buffer), [&](Id other) {
      return (in[other].combine == in[id].combine && !uses_.any_result_used(other)) ||
             footprint_->are_disjoint(id, other);
    });
  }

  void update_in_place(Id id) {
    const Access access = in.access(id);
    const Values indices = map(access.indices);
    const Id component = map(access.component);
    const Values old = out.load(access.buffer, indices, component, access.count);
    out.store(access.buffer, indices, component,
              combined(out, in[id].combine, old, map(access.values)));
    bind_results(id, old);
  }

  Uses uses_;
  const Target& target_;
  const Threading& threading_;
  bool is_serial_ = false;
  bool cooperative_ = false;  // a deferred update's barrier would clash with the loop's own
  std::optional<Footprint> footprint_;  // inside a parallel loop
  std::set<Id> owned_;                  // writes to elements that only one iteration writes
  std::vector<bool> in_block_;          // by buffer
};

}  // namespace

Module classify_atomics(const Module& module, const Target& target, const Threading& threading) {
  return ClassifyAtomics(module, target, threading).run();
}

}  // namespace taichi_like::codegen
