// Privatises a shared location that each iteration writes before it reads it, such as a temporary
// declared ahead of the loop. The loop then stays parallel. The private copy's final value is
// stored back; if every iteration writes the location, only the last iteration stores it.
#include <algorithm>
#include <map>

#include "codegen/analysis/cooperation.h"
#include "codegen/analysis/sharing.h"
#include "codegen/ir/atomics.h"
#include "codegen/ir/rewriter.h"
#include "codegen/passes/passes.h"

namespace taichi_like::codegen {
namespace {

using namespace ir;
using Scalar = Sharing::Scalar;

class PrivatiseTemporaries : public Rewriter {
 public:
  explicit PrivatiseTemporaries(const Module& module) : Rewriter(module) {
    for (Id loop = 0; loop < in.size(); loop = in.next(loop)) {
      // Cooperating threads may communicate through memory. A failure would skip the final store.
      if (in.op(loop) != Op::Parallel || is_cooperative(in, loop) || may_fail(in, loop)) continue;
      const Sharing sharing(in, loop);
      for (const std::vector<Scalar>& cell : sharing.written_cells()) study(loop, sharing, cell);
    }
  }

  bool has_work() const { return !firsts_.empty(); }

 private:
  void study(Id loop, const Sharing& sharing, const std::vector<Scalar>& cell) {
    const Scalar first = cell.front();
    const auto is_same = [&](Scalar other) {
      return sharing.are_same_cell(first, other) && !is_swap(in[other.access]);
    };
    const auto is_fixed_per_iteration = [&](Id value) {
      return sharing.footprint().is_fixed_per_iteration(value);
    };
    const Access store = in.access(first.access);
    if (in.op(first.access) != Op::Store || sharing.shared_along(first.access) == 0 ||
        !std::ranges::all_of(store.indices, is_fixed_per_iteration) ||
        !is_fixed_per_iteration(store.component) || !std::ranges::all_of(cell, is_same)) {
      return;
    }
    Id end = first.access;
    while (in.op(end) != Op::Yield) end = in.next(end);
    const bool is_always_written =
        end == in[loop].ref && sharing.shared_along(first.access) == sharing.long_axes();
    const auto reads = [&](Scalar scalar) { return in.op(scalar.access) != Op::Store; };
    if (cell.back().access > end || (!is_always_written && std::ranges::none_of(cell, reads)))
      return;
    for (const Scalar scalar : cell) firsts_[scalar] = first;
    ends_.emplace(end, Ending{first, is_always_written ? loop : kNoId});
  }

  void rewrite_range(Range range) override {
    Rewriter::rewrite_range(range);
    for (auto [entry, end] = ends_.equal_range(range.end); entry != end; ++entry) {
      const auto [first, loop] = entry->second;
      out.set_location(in[first.access].location);
      if (loop != kNoId) out.begin_if(is_last_iteration(loop));
      const Access store = in.access(first.access);
      out.store(store.buffer, map(store.indices), component(first),
                Values{out.get(locals_.at(first), zero())});
      if (loop != kNoId) out.end_if();
    }
  }

  Id is_last_iteration(Id loop) {
    Id all = out.boolean(true);
    for (std::size_t axis = 0; axis < in.rank(loop); ++axis) {
      const Id end = map(in.operand(loop, (2 * axis) + 1));
      const Id last = out.binary(Op::Sub, end, out.integer(out.type(end), 1));
      all = out.binary(Op::And, all, out.binary(Op::Eq, map(Module::argument(loop, axis)), last));
    }
    return all;
  }

  void rewrite(Id id) override {
    const auto next = firsts_.lower_bound({id, 0});
    if (next == firsts_.end() || next->first.access != id) return copy(id);
    for (std::uint32_t k = 0; k < in[id].count; ++k) {
      const auto found = firsts_.find({id, k});
      const Id result =
          found == firsts_.end() ? access_memory({id, k}) : access_local({id, k}, found->second);
      if (in.op(id) != Op::Store) bind(in.result(id, k), result);
    }
  }

  Id access_memory(Scalar scalar) {
    const Access access = in.access(scalar.access);
    const Values indices = map(access.indices);
    const Op op = in.op(scalar.access);
    if (op == Op::Load) return out.load(access.buffer, indices, component(scalar), 1).front();
    const Values value{map(access.values[scalar.k])};
    if (op == Op::Atomic) {
      return out.atomic(in[scalar.access].combine, access.buffer, indices, component(scalar), value)
          .front();
    }
    out.store(access.buffer, indices, component(scalar), value);
    return kNoId;
  }

  Id access_local(Scalar scalar, Scalar first) {
    const Instruction& at = in[scalar.access];
    if (scalar == first) locals_[first] = out.local(at.type);
    const Id local = locals_.at(first);
    if (at.op == Op::Load) return out.get(local, zero());
    const Id value = map(in.access(scalar.access).values[scalar.k]);
    if (at.op == Op::Atomic) return out.update(at.combine, local, zero(), value);
    out.set(local, zero(), value);
    return kNoId;
  }

  Id zero() { return out.integer(Type::I32, 0); }
  Id component(Scalar scalar) {
    const Id first = map(in.access(scalar.access).component);
    return out.binary(Op::Add, first, out.integer(out.type(first), scalar.k));
  }

  struct Ending {
    Scalar first;
    Id loop;  // kNoId unless only its last iteration stores
  };
  std::map<Scalar, Scalar> firsts_;  // the store that initialises each scalar's private copy
  std::multimap<Id, Ending> ends_;   // by the Yield of that store's region
  std::map<Scalar, Id> locals_;
};

}  // namespace

Module privatise_temporaries(const Module& module) {
  PrivatiseTemporaries pass(module);
  return pass.has_work() ? drop_dead_code(promote_locals(pass.run())) : module;
}

}  // namespace taichi_like::codegen
