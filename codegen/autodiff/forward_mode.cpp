// Forward mode: computes a tangent beside each active value. Regions yield tangents as extra
// results.
#include <algorithm>
#include <array>
#include <utility>

#include "codegen/autodiff/activity.h"
#include "codegen/autodiff/checkpoints.h"
#include "codegen/autodiff/normalise.h"
#include "codegen/autodiff/rules.h"
#include "codegen/ir/atomics.h"
#include "codegen/ir/rewriter.h"
#include "codegen/passes/passes.h"

namespace taichi_like::codegen {
namespace {

using namespace ir;

class ForwardMode : public Rewriter {
 public:
  ForwardMode(const Module& module, const BufferPairs& duals)
      : Rewriter(module), duals_(duals), active_(module, duals), tangents_(module.size(), kNoId) {}

 private:
  using Slots = std::vector<std::size_t>;

  Id tangent(Id value) {
    return active_(value) ? tangents_[value] : out.integer(in.type(value), 0);
  }

  Values with_tangents(Ids values, const Slots& slots) {
    Values all = map(values);
    for (const std::size_t k : slots) all.push_back(tangent(values[k]));
    return all;
  }

  // Binds values and their tangents from `outputs`, which are laid out as by with_tangents().
  void bind_with_tangents(Id first, const Slots& slots, Ids outputs) {
    const std::size_t own = outputs.size() - slots.size();
    for (std::size_t k = 0; k < own; ++k) bind(first + k, outputs[k]);
    for (std::size_t k = 0; k < slots.size(); ++k) tangents_[first + slots[k]] = outputs[own + k];
  }

  void rewrite(Id id) override {
    const Op op = in.op(id);
    if (is_pure(op)) return rewrite_pure(id);
    if (is_access(op) && duals_[in[id].ref] != kNoBuffer) return rewrite_access(id);
    if (op == Op::If) return rewrite_if(id);
    if (op == Op::Function) return rewrite_function(id);
    if (op == Op::Call) return rewrite_call(id);
    if (op == Op::For || op == Op::While || (op == Op::Parallel && needs_order(id))) {
      return rewrite_loop(id);
    }
    copy(id);
  }

  void rewrite_pure(Id id) {
    const Op op = in.op(id);
    const Ids operands = in.operands(id);
    op == Op::Tangent ? bind(id, map(operands[active_(id) ? 1 : 0])) : copy(id);
    if (!active_(id)) return;
    const Values values = map(operands);
    Id sum = kNoId;
    for (std::size_t k = 0; k < operands.size(); ++k) {
      if (!active_(operands[k]) || !has_partial(op, k)) continue;
      const Id share = times_partial(out, op, values, map(id), k, tangents_[operands[k]]);
      sum = add_derivatives(out, sum, out.cast(in.type(id), share));
    }
    tangents_[id] = sum;
  }

  void rewrite_access(Id id) {
    copy(id);
    const Access access = in.access(id);
    const BufferId dual = duals_[access.buffer];
    if (!is_float(in.buffer(dual).type)) {
      if (in.op(id) == Op::Store) copy_access(id, dual, in[id].strategy);
      return;
    }
    if (is_swap(in[id])) refuse_swap(in, id);
    const Values indices = map(access.indices);
    const Id component = map(access.component);
    Values changes;
    for (const Id value : access.values) changes.push_back(tangent(value));
    if (in.op(id) == Op::Store) return out.store(dual, indices, component, changes);

    const Op combine = in[id].combine;
    const Values old = combine == Op::Add ? out.atomic(Op::Add, dual, indices, component, changes)
                                          : out.load(dual, indices, component, access.count);
    std::ranges::copy(old, tangents_.begin() + in.result(id, 0));
    if (in.op(id) == Op::Load || combine == Op::Add) return;
    for (std::size_t k = 0; k < access.count; ++k) {
      const std::array operands{map(in.result(id, k)), map(access.values[k])};
      const Id result = out.binary(combine, operands[0], operands[1]);
      const Id kept = times_partial(out, combine, operands, result, 0, old[k]);
      changes[k] =
          add_derivatives(out, kept, times_partial(out, combine, operands, result, 1, changes[k]));
    }
    out.store(dual, indices, component, changes);
  }

  // A value and its tangent are updated by separate atomics, which is safe only for an addition
  // whose result is not active. A loop with any other atomic must run serially.
  bool needs_order(Id loop) const {
    for (Id id = loop; id < in[loop].ref; ++id) {
      if (in.op(id) != Op::Atomic || !active_.writes_derivative(id)) continue;
      if (in[id].combine != Op::Add || !active_.slots(id + 1, in[id].count).empty()) return true;
    }
    return false;
  }

  void rewrite_if(Id id) {
    const Slots slots = active_.slots(in.result(id, 0), in[id].count);
    const auto side = [&](Range region) {
      rewrite_range(region);
      return with_tangents(in.operands(region.end), slots);
    };
    out.begin_if(map(in.operand(id, 0)));
    const Values then_values = side(in.first_region(id));
    out.begin_else();
    const Values else_values = side(in.second_region(id));
    bind_with_tangents(in.result(id, 0), slots, out.end_if(then_values, else_values));
  }

  void rewrite_function(Id id) {
    const Slots parameters = active_.parameter_slots(id);
    const Slots results = active_.result_slots(id);
    const Values arguments = with_tangents(in.operands(id), parameters);
    const Id function = out.begin_function(arguments);
    bind(id, function);
    bind_with_tangents(Module::argument(id, 0), parameters,
                       arguments_of(function, 0, arguments.size()));
    rewrite_range(in.first_region(id));
    bind_with_tangents(in.result(id, 0), results,
                       out.end_function(with_tangents(in.operands(in[id].ref), results)));
  }

  void rewrite_call(Id id) {
    const Id callee = in.callee(id);
    const Slots results = active_.result_slots(callee);
    std::vector<Type> types = result_types(id);
    for (const std::size_t k : results) types.push_back(in.type(in.result(id, k)));
    const Values arguments =
        with_tangents(in.operands(id).subspan(1), active_.parameter_slots(callee));
    bind_with_tangents(in.result(id, 0), results,
                       out.call(map(callee), arguments, types, in.call_traits(id)));
  }

  void rewrite_loop(Id id) {
    const std::size_t rank = in.rank(id);
    const Id first_carried = Module::argument(id, rank);
    Slots slots;
    for (Id k = 0; k < in[id].count; ++k) {
      if (active_(first_carried + k) || active_(in.result(id, k))) slots.push_back(k);
    }
    const Values inits = with_tangents(in.inits(id), slots);
    const bool is_while = in.op(id) == Op::While;
    const Id loop = is_while ? out.begin_while(inits)
                             : out.begin_for(map(in.operands(id).first(2 * rank)), inits);
    bind_arguments(id, loop, rank + in[id].count);
    for (std::size_t k = 0; k < slots.size(); ++k) {
      tangents_[first_carried + slots[k]] = Module::argument(loop, rank + in[id].count + k);
    }
    rewrite_range(in.first_region(id));
    if (is_while) {
      const Ids head = in.operands(in.first_region(id).end);
      const Id condition = map(head.front());
      out.begin_while_body(condition, with_tangents(head.subspan(1), slots));
      rewrite_range(in.second_region(id));
    }
    const Values results = out.end_loop(with_tangents(in.operands(in[id].ref), slots));
    bind_with_tangents(in.result(id, 0), slots, results);
  }

  const BufferPairs& duals_;
  Activity active_;
  Values tangents_;
};

}  // namespace

Module forward_mode(const Module& module, BufferPairs duals) {
  if (!has_any_pair(duals)) return module;
  // Draws are numbered before dead ones go, so that the kernel gets the numbers that it always
  // does.
  const bool draws = std::ranges::count(module.instructions, Op::Random, &Instruction::op) != 0;
  Module primal = normalise_for_derivatives(draws ? lower_random(module) : module);
  add_scratch_derivatives(primal, duals);
  return drop_dead_code(ForwardMode(primal, duals).run());
}

}  // namespace taichi_like::codegen
