#include "codegen/autodiff/resolve_races.h"

#include <limits>
#include <map>
#include <set>

#include "codegen/analysis/assumptions.h"
#include "codegen/autodiff/normalise.h"
#include "codegen/ir/rewriter.h"
#include "codegen/passes/passes.h"

namespace taichi_like::codegen {
namespace {

using namespace ir;

// Makes loads from buffers without a gradient constant, so that store-to-load forwarding cannot
// carry a derivative through them.
Module detach_constants(const Module& module, const std::vector<bool>& has_gradient) {
  std::set<BufferId> constants;
  for (const Instruction& at : module.instructions) {
    if (at.op == Op::Store && module.buffer(at.ref).kind != BufferKind::Scratch &&
        !has_gradient[at.ref])
      constants.insert(at.ref);
  }
  std::vector<StoppedLoads> stops;
  stops.reserve(constants.size());
  for (const BufferId buffer : constants) stops.push_back({buffer, module.top_level()});
  return stops.empty() ? module : stop_gradients(module, stops);
}

// Turns the scratch buffers from `first` on back into locals, where no parallel loop uses them any
// more. A serial loop then carries their values, and its adjoint can recompute those.
class RestoreLocals : public Rewriter {
 public:
  RestoreLocals(const Module& module, BufferId first) : Rewriter(module) {
    std::set<BufferId> shared;
    Id loop_end = 0;
    for (Id id = 0; id < in.size(); ++id) {
      if (in.op(id) == Op::Parallel) loop_end = in[id].ref;
      if (id < loop_end && is_access(in.op(id))) shared.insert(in[id].ref);
    }
    for (BufferId id = first; id < in.signature.buffers.size(); ++id) {
      if (!shared.contains(id))
        locals_[id] = out.local(in.buffer(id).type, in.buffer(id).components);
    }
  }

  bool has_work() const { return !locals_.empty(); }

 private:
  void rewrite(Id id) override {
    const Op op = in.op(id);
    if (!is_access(op) || !locals_.contains(in[id].ref)) return copy(id);
    const Access access = in.access(id);
    const Id local = locals_.at(access.buffer);
    for (std::uint32_t k = 0; k < access.count; ++k) {
      const Id index = out.binary(Op::Add, map(access.component), out.integer(Type::I32, k));
      if (op == Op::Store) {
        out.set(local, index, map(access.values[k]));
      } else {
        bind(in.result(id, k),
             op == Op::Load ? out.get(local, index)
                            : out.update(in[id].combine, local, index, map(access.values[k])));
      }
    }
  }

  std::map<BufferId, Id> locals_;
};

}  // namespace

Module normalise_for_adjoint(const Module& module, const std::vector<bool>& has_gradient) {
  // An atomic product has no reverse rule, and that of an atomic extremum in a field needs the
  // launch's help. Such a reduction stays as written, and so its adjoint runs in order.
  const auto has_rule = [&](const Module& m, BufferId id, Op combine) {
    if (combine == Op::Add || !is_float(m.buffer(id).type)) return true;
    return m.buffer(id).kind == BufferKind::Scratch ? combine != Op::Mul : !has_gradient[id];
  };
  Module m = find_reductions(normalise_for_derivatives(module), has_rule);
  m = privatise_temporaries(detach_constants(m, has_gradient));
  // A dependence that only some launches have is left to the adjoint's own dependence test.
  Assumptions favourable({}, std::numeric_limits<std::uint32_t>::max());
  m = order_iterations(m, favourable);
  RestoreLocals restore(m, static_cast<BufferId>(module.signature.buffers.size()));
  return restore.has_work() ? normalise_for_derivatives(restore.run()) : m;
}

}  // namespace taichi_like::codegen
