// Turns a reduction that is written as a load and a store into an atomic, so that iterations do not
// overwrite each other's contributions:
//
//   %s = load @0[]
//   %t = add %s, %x         =>     atomic add @0[], %x
//   store @0[], %t
#include <map>
#include <set>

#include "codegen/analysis/reductions.h"
#include "codegen/ir/fold.h"
#include "codegen/ir/rewriter.h"
#include "codegen/passes/passes.h"

namespace taichi_like::codegen {
namespace {

using namespace ir;

class FindReductions : public Rewriter {
 public:
  FindReductions(const Module& module, const ReductionFilter& accepts) : Rewriter(module) {
    const Uses uses(in);
    for (Id id = 0; id < in.size(); id = in.next(id)) {
      if (in.op(id) == Op::Parallel) combines_.merge(find_spelled_reductions(in, id, uses));
    }
    std::erase_if(combines_, [&](const auto& found) {
      return accepts && !accepts(in, in[found.first.access].ref, found.second);
    });
  }

  bool has_work() const { return !combines_.empty(); }

 private:
  Op combine_of(Id access, std::uint32_t k) const {
    const auto found = combines_.find({access, k});
    return found == combines_.end() ? Op::Nop : found->second;
  }

  void rewrite(Id id) override {
    const Op op = in.op(id);
    if (op == Op::Store) return rewrite_store(id);
    if (is_pure(op)) return rewrite_pure(id);
    copy(id);
    for (std::uint32_t k = 0; op == Op::Load && k < in[id].count; ++k) {
      if (combine_of(id, k) == Op::Nop) continue;
      bind(in.result(id, k), out.constant(identity_of(combine_of(id, k), in.type(id))));
      identities_.insert(in.result(id, k));
    }
  }

  // Folds the identity away. The builder keeps max(-inf, x), since x might be NaN, but an atomic
  // ignores a NaN anyway.
  void rewrite_pure(Id id) {
    const Ids operands = in.operands(id);
    if (in.op(id) == Op::Fma && identities_.contains(operands[2]))
      return bind(id, out.binary(Op::Mul, map(operands[0]), map(operands[1])));
    const bool combines = info(in.op(id)).form == Form::Binary && is_commutative(in.op(id));
    for (std::size_t k = 0; k < operands.size() && combines; ++k) {
      if (identities_.contains(operands[k])) return bind(id, map(operands[1 - k]));
    }
    copy(id);
  }

  void rewrite_store(Id id) {
    const Access store = in.access(id);
    const Values indices = map(store.indices);
    const Values values = map(store.values);
    for (std::uint32_t begin = 0, end = 0; begin < store.count; begin = end) {
      const Op combine = combine_of(id, begin);
      while (end < store.count && combine_of(id, end) == combine) ++end;
      const Id component =
          out.binary(Op::Add, map(store.component), out.integer(in.type(store.component), begin));
      const Ids run = Ids(values).subspan(begin, end - begin);
      combine == Op::Nop ? out.store(store.buffer, indices, component, run)
                         : void(out.atomic(combine, store.buffer, indices, component, run));
    }
  }

  std::map<Sharing::Scalar, Op> combines_;
  std::set<Id> identities_;
};

}  // namespace

Module find_reductions(const Module& module, const ReductionFilter& accepts) {
  FindReductions pass(module, accepts);
  return pass.has_work() ? drop_dead_code(pass.run()) : module;
}

}  // namespace taichi_like::codegen
