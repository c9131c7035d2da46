// Replaces an `if` that only chooses where to store by one store, as in a bounce-back rule. Lanes
// that disagree would otherwise run both stores, each lane by lane.
//
//   if %c { store @0[%a], %x }
//   else { store @0[%b], %y }      =>      store @0[%c ? %a : %b], %c ? %x : %y
#include <algorithm>
#include <cstdlib>

#include "codegen/analysis/locality.h"
#include "codegen/analysis/variance.h"
#include "codegen/ir/rewriter.h"
#include "codegen/passes/passes.h"

namespace taichi_like::codegen {
namespace {

using namespace ir;

constexpr int kMaxSideCost = 8;

class JoinStores : public Rewriter {
 public:
  explicit JoinStores(const Module& module) : Rewriter(module), joins_(module.size()) {
    for (const Id task : in.tasks()) {
      if (in.plan(task).lanes == 1 || in.plan(task).distributed) continue;
      const Variance variance(in, in.loop_of(task));
      for (Id id = task; id < in[task].ref; ++id)
        joins_[id] = in.op(id) == Op::If && variance.diverges(id) && chooses_a_place(id, variance);
    }
  }

  bool has_work() const { return std::ranges::count(joins_, true) != 0; }

 private:
  // The store of a side that otherwise has only a little arithmetic, or kNoId.
  Id only_store(Range side) const {
    Id store = kNoId;
    int cost = 0;
    for (Id id = side.begin; id < side.end; ++id) {
      const Op op = in.op(id);
      if (op == Op::Store && store == kNoId) {
        store = id;
        continue;
      }
      cost += info(op).cost;
      if ((!is_pure(op) && op != Op::Nop) || cost > kMaxSideCost) return kNoId;
    }
    return store;
  }

  bool chooses_a_place(Id id, const Variance& variance) const {
    const Id first = only_store(in.first_region(id));
    const Id second = only_store(in.second_region(id));
    const auto is_by_lane = [&](Id store) {
      return std::abs(variance.stride(in.operand(store, 0)).value_or(kLongAxis)) > kNearScalars;
    };
    return in[id].count == 0 && first != kNoId && second != kNoId &&
           in[first].ref == in[second].ref && in[first].count == in[second].count &&
           is_by_lane(first) && is_by_lane(second);
  }

  // The store's whole offset, and then its values.
  Values operands_in(Range side) {
    const Id store = only_store(side);
    for (Id id = side.begin; id < side.end; ++id) {
      if (id != store) visit(id);
    }
    const Access access = in.access(store);
    const Id offset = map(access.indices.front());
    Values operands = map(access.values);
    operands.insert(operands.begin(),
                    out.binary(Op::Add, offset, out.cast(out.type(offset), map(access.component))));
    return operands;
  }

  void rewrite(Id id) override {
    if (!joins_[id]) return copy(id);
    Values chosen = operands_in(in.first_region(id));
    const Values others = operands_in(in.second_region(id));
    for (std::size_t k = 0; k < chosen.size(); ++k)
      chosen[k] = out.select(map(in.operand(id, 0)), chosen[k], others[k]);
    out.store(in[only_store(in.first_region(id))].ref, Ids(chosen).first(1),
              out.integer(Type::I32, 0), Ids(chosen).subspan(1));
  }

  std::vector<bool> joins_;  // by If
};

}  // namespace

Module join_stores(Module module) {
  JoinStores pass(module);
  if (!pass.has_work()) return module;
  return pass.run();
}

}  // namespace taichi_like::codegen
