// Reverse mode. Each region of the adjoint recomputes its values, and then sweeps its instructions
// backwards. A load becomes an atomic addition to the gradient. A store becomes a read of the
// gradient, which it then zeroes.
#include <algorithm>
#include <set>
#include <utility>

#include "codegen/analysis/footprint.h"
#include "codegen/autodiff/normalise.h"
#include "codegen/autodiff/overwrites.h"
#include "codegen/autodiff/recompute.h"
#include "codegen/autodiff/resolve_races.h"
#include "codegen/autodiff/rules.h"
#include "codegen/ir/atomics.h"
#include "codegen/passes/passes.h"

namespace taichi_like::codegen {
namespace {

using namespace ir;

class ReverseMode : public Recompute {
 public:
  ReverseMode(const Module& module, const BufferPairs& gradients, std::vector<BufferId> cleared)
      : Recompute(module, gradients),
        gradients_(gradients),
        cleared_(std::move(cleared)),
        adjoints_(module.size(), kNoId) {}

 private:
  // An active value that is defined outside the region being swept. Its adjoint accumulates in a
  // local, or in a scratch buffer if the region is a parallel loop.
  struct Import {
    Id value;
    Id adjoint_before;
    Id local = kNoId;
    BufferId shared = kNoBuffer;
  };
  using Imports = std::vector<Import>;
  using Slots = std::vector<std::size_t>;

  Id number(std::size_t k) { return out.integer(Type::I32, static_cast<std::int64_t>(k)); }
  Id zero_for(Id value) { return out.integer(in.type(value), 0); }
  Id take(Id value) { return std::exchange(adjoints_[value], kNoId); }
  Id take_or_zero(Id value) { return adjoints_[value] == kNoId ? zero_for(value) : take(value); }
  void add_to(Id value, Id adjoint) {
    if (active(value)) adjoints_[value] = add_derivatives(out, adjoints_[value], adjoint);
  }

  Values take_slots(Id first, const Slots& slots) {
    Values taken;
    for (const std::size_t k : slots) taken.push_back(take_or_zero(first + k));
    return taken;
  }
  void add_to_slots(Ids values, const Slots& slots, Ids adjoints) {
    for (std::size_t k = 0; k < slots.size(); ++k) add_to(values[slots[k]], adjoints[k]);
  }

  void rewrite_range(Range range) override {
    if (range.end != in.size()) return Recompute::rewrite_range(range);
    for (const BufferId id : cleared_) {
      const Values zero{out.integer(in.buffer(id).type, 0)};
      for (std::size_t k = 0; k < in.buffer(id).components; ++k) out.store(id, {}, number(k), zero);
    }
    record(range);
    fills_scratch = false;
    sweep(range);
  }

  void sweep(Range range) {
    Values ids;
    for (Id id = range.begin; id < range.end; id = in.next(id)) ids.push_back(id);
    for (auto id = ids.rbegin(); id != ids.rend(); ++id) {
      out.set_location(in[*id].location);
      reverse(*id);
    }
  }

  void reverse(Id id) {
    const Op op = in.op(id);
    if (is_pure(op)) return reverse_pure(id);
    if (is_access(op) && gradients_[in[id].ref] != kNoBuffer) {
      if (!is_float(in.buffer(in[id].ref).type)) {
        if (op == Op::Store) copy_access(id, gradients_[in[id].ref], in[id].strategy);
        return;
      }
      return op == Op::Load ? reverse_load(id) : reverse_write(id);
    }
    if ((!is_region(op) && op != Op::Call) || !active.needs_adjoint(id)) return;
    if (op == Op::Function) return reverse_function(id);
    if (op == Op::Call) return reverse_call(id);
    if (op == Op::If) return reverse_if(id);
    op == Op::Parallel ? reverse_parallel(id) : reverse_serial_loop(id);
  }

  void reverse_pure(Id id) {
    const Id seed = take(id);
    if (seed == kNoId) return;
    const Ids operands = in.operands(id);
    const Values values = map(operands);
    for (std::size_t k = 0; k < operands.size(); ++k) {
      if (!active(operands[k]) || !has_partial(in.op(id), k)) continue;
      const Id share = is_differentiable ? times_derivative(id, k, seed)
                                         : times_partial(out, in.op(id), values, map(id), k, seed);
      add_to(operands[k], out.cast(in.type(operands[k]), share));
    }
  }

  Id component_of(const Access& access, std::size_t k) {
    return out.binary(Op::Add, out.cast(Type::I32, map(access.component)), number(k));
  }

  void reverse_load(Id id) {
    const Access access = in.access(id);
    Slots slots = active.slots(in.result(id, 0), access.count);
    std::erase_if(slots, [&](std::size_t k) { return adjoints_[in.result(id, k)] == kNoId; });
    if (slots.empty()) return;
    Values sums;
    for (std::size_t k = slots.front(); k <= slots.back(); ++k) {
      sums.push_back(take_or_zero(in.result(id, k)));
    }
    const Values indices = map(access.indices);
    out.atomic(Op::Add, gradients_[access.buffer], indices, component_of(access, slots[0]), sums);
  }

  void reverse_write(Id id) {
    const Access access = in.access(id);
    const Op combine = in[id].combine;
    const bool is_atomic = in.op(id) == Op::Atomic;
    if (is_swap(in[id])) refuse_swap(in, id);
    if (is_atomic && (combine == Op::Mul || !active.slots(id + 1, access.count).empty())) {
      refuse_derivative(in.signature, in[id].location,
                        combine == Op::Mul
                            ? "an atomic product has no reverse rule. Add up logarithms instead."
                            : "a gradient flows through the old value that an atomic operation "
                              "gives. Read the element in a kernel of its own.");
    }
    if (combine == Op::Min || combine == Op::Max) return reverse_extremum(access);
    const BufferId gradient = gradients_[access.buffer];
    const Values indices = map(access.indices);
    const Id component = map(access.component);
    const Values zeros(access.count, zero_for(access.values.front()));
    Values adjoints;
    if (!is_atomic && is_contested(id)) {
      // If several iterations store to one element, exactly one must get its gradient. An atomic
      // multiplication by zero serves as an exchange.
      adjoints = out.atomic(Op::Mul, gradient, indices, component, zeros);
    } else {
      adjoints = out.load(gradient, indices, component, access.count);
      if (!is_atomic) out.store(gradient, indices, component, zeros);
    }
    for (std::size_t k = 0; k < access.count; ++k) add_to(access.values[k], adjoints[k]);
  }

  bool is_contested(Id store) const { return footprint_ && !footprint_->is_owned({&store, 1}); }

  // Gives the gradient to exactly one of the values that equal the final minimum or maximum.
  void reverse_extremum(const Access& access) {
    const Values indices = map(access.indices);
    for (std::size_t k = 0; k < access.count; ++k) {
      const Id value = access.values[k];
      const Id component = component_of(access, k);
      const Values zero{zero_for(value)};
      const Id winner = out.load(access.buffer, indices, component, 1).front();
      out.begin_if(out.binary(Op::Eq, map(value), winner));
      const Values taken = out.atomic(Op::Mul, gradients_[access.buffer], indices, component, zero);
      add_to(value, out.end_if(taken, zero).front());
    }
  }

  // The active values from outside a region that it uses, or that the functions around it use.
  Values imported_values(Id region) const {
    std::set<Id> values;
    for (Id id = region + 1; id <= in[region].ref; ++id) {
      for (const Id operand : in.operands(id)) {
        if (operand < region && active(operand)) values.insert(operand);
      }
      if (in.op(id) != Op::Call || in.callee(id) >= region) continue;
      const Values& of_callee = open_adjoints.at(in.callee(id)).imports;
      values.insert(of_callee.begin(), of_callee.end());
    }
    return {values.begin(), values.end()};
  }

  Imports open_imports(Id region) {
    Imports imports;
    for (const Id value : imported_values(region)) {
      Import& import = imports.emplace_back(Import{value, take(value)});
      if (in.op(region) != Op::Parallel) {
        import.local = out.local(in.type(value));
        continue;
      }
      import.shared = add_scratch(out.signature(), in.type(value), 1);
      out.store(import.shared, {}, number(0), Values{zero_for(value)});
    }
    return imports;
  }

  void flush(const Imports& imports) {
    for (const Import& import : imports) {
      const Id adjoint = take(import.value);
      if (adjoint == kNoId) continue;
      if (import.local == kNoId) {
        out.atomic(Op::Add, import.shared, {}, number(0), {&adjoint, 1});
      } else {
        out.update(Op::Add, import.local, number(0), adjoint);
      }
    }
  }

  void close(const Imports& imports) {
    for (const Import& import : imports) {
      const Id sum = import.local == kNoId ? out.load(import.shared, {}, number(0), 1).front()
                                           : out.get(import.local, number(0));
      adjoints_[import.value] = add_derivatives(out, import.adjoint_before, sum);
    }
  }

  void reverse_if(Id id) {
    const Slots slots = active.slots(in.result(id, 0), in[id].count);
    const Values seeds = take_slots(in.result(id, 0), slots);
    const Imports imports = open_imports(id);
    const auto reverse_side = [&](Range side) {
      record(side);
      add_to_slots(in.operands(side.end), slots, seeds);
      sweep(side);
      flush(imports);
    };
    out.begin_if(map(in.operand(id, 0)));
    reverse_side(in.first_region(id));
    out.begin_else();
    reverse_side(in.second_region(id));
    out.end_if();
    close(imports);
  }

  void reverse_function(Id id) {
    const Slots parameters = active.parameter_slots(id);
    const Slots results = active.result_slots(id);
    const Ids yielded = in.operands(in[id].ref);
    const Values seeds = take_slots(in.result(id, 0), results);
    const Id function = out.begin_function(adjoint_arguments(id, in.operands(id), seeds));
    AdjointFunction& adjoint = open_adjoints[id] = {function, imported_values(id)};
    for (const Id value : yielded) adjoint.results.push_back(in.type(value));
    for (const std::size_t k : parameters) adjoint.results.push_back(in.type(in.operand(id, k)));
    Values earlier;  // the imports' adjoints so far
    for (const Id value : adjoint.imports) {
      adjoint.results.push_back(in.type(value));
      earlier.push_back(take(value));
    }
    const std::size_t count = in[id].operand_count;
    for (std::size_t k = 0; k < count; ++k)
      bind(Module::argument(id, k), Module::argument(function, k + 1));

    out.begin_if(Module::argument(function, 0));
    record(in.first_region(id));
    add_to_slots(yielded, results, arguments_of(function, count + 1, results.size()));
    sweep(in.first_region(id));
    Values backward;
    for (const Id value : yielded) backward.push_back(zero_for(value));
    for (const Id value : take_slots(Module::argument(id, 0), parameters))
      backward.push_back(value);
    for (const Id value : adjoint.imports) backward.push_back(take_or_zero(value));
    out.begin_else();
    Values forward = rewrite_region(in.first_region(id));
    while (forward.size() < backward.size())
      forward.push_back(out.integer(adjoint.results[forward.size()], 0));
    const Values all = out.end_function(out.end_if(backward, forward));

    for (std::size_t k = 0; k < earlier.size(); ++k) adjoints_[adjoint.imports[k]] = earlier[k];
    add_results_of_adjoint(id, in.operands(id), all);
    open_adjoints.erase(id);
  }

  void reverse_call(Id id) {
    const Id callee = in.callee(id);
    const AdjointFunction& adjoint = open_adjoints.at(callee);
    const Ids arguments = in.operands(id).subspan(1);
    const Values seeds = take_slots(in.result(id, 0), active.result_slots(callee));
    CallTraits traits = in.call_traits(id);
    traits.is_pure = false;
    add_results_of_adjoint(callee, arguments,
                           out.call(adjoint.function, adjoint_arguments(callee, arguments, seeds),
                                    adjoint.results, traits));
  }

  void add_results_of_adjoint(Id function, Ids arguments, Ids all) {
    add_to_slots(arguments, active.parameter_slots(function), all.subspan(in[function].count));
    const Values& imports = open_adjoints.at(function).imports;
    for (std::size_t k = 0; k < imports.size(); ++k)
      add_to(imports[k], all.last(imports.size())[k]);
  }

  // Whether iterations may depend on each other. If so, the adjoint must take them in reverse
  // order.
  bool depends_on_order(const Footprint& footprint) const {
    const auto is_atomic = [&](Id id) { return in.op(id) == Op::Atomic; };
    for (const auto& [buffer, accesses] : footprint.accesses()) {
      if (gradients_[buffer] == kNoBuffer) continue;
      for (const Values& group : footprint.disjoint_groups(accesses)) {
        if (footprint.writes(group).empty() || std::ranges::all_of(group, is_atomic)) continue;
        if (!footprint.is_owned(group)) return true;
      }
    }
    return false;
  }

  void reverse_parallel(Id loop) {
    const bool is_mirrored = depends_on_order(footprint_.emplace(in, loop));
    const Imports imports = open_imports(loop);
    const Values bounds = map(in.operands(loop));
    const Id output = out.begin_parallel(bounds, in.block_size(loop));
    for (std::size_t axis = 0; axis < in.rank(loop); ++axis) {
      Id index = Module::argument(output, axis);
      if (is_mirrored) {
        const Id sum = out.binary(Op::Add, bounds[2 * axis], bounds[(2 * axis) + 1]);
        const Id mirror = out.binary(Op::Sub, sum, out.integer(out.type(sum), 1));
        index = out.binary(Op::Sub, mirror, index);
      }
      bind(Module::argument(loop, axis), index);
    }
    record(in.first_region(loop));
    sweep(in.first_region(loop));
    flush(imports);
    out.end_loop();
    close(imports);
    footprint_.reset();
  }

  // Sweeps the last, failing test of a While, and returns the adjoints of the values that entered
  // it.
  Values reverse_last_head(Id loop, const Slots& carried) {
    const Range head = in.first_region(loop);
    const Slots exits = active.slots(in.result(loop, 0), in[loop].count);
    const Values seeds = take_slots(in.result(loop, 0), exits);
    bind_iteration(loop, kNoId, tape_of(loop).last);
    record(head);
    add_to_slots(in.operands(head.end).subspan(1), exits, seeds);
    sweep(head);
    return take_slots(Module::argument(loop, 0), carried);
  }

  void reverse_serial_loop(Id loop) {
    const bool is_while = in.op(loop) == Op::While;
    const Id first_carried = Module::argument(loop, in.rank(loop));
    const Slots slots = active.slots(first_carried, in[loop].count);
    const Values seeds =
        is_while ? reverse_last_head(loop, slots) : take_slots(in.result(loop, 0), slots);
    const Imports imports = open_imports(loop);
    const auto retreat = [&](Id index, Ids carried, Ids adjoints) {
      bind_iteration(loop, index, carried);
      record(in.first_region(loop));
      if (is_while) record(in.second_region(loop));
      add_to_slots(in.operands(in[loop].ref), slots, adjoints);
      if (is_while) sweep(in.second_region(loop));
      sweep(in.first_region(loop));
      flush(imports);
      return take_slots(first_carried, slots);
    };
    const auto step = [&](Id index, Ids carried) { return advance(loop, index, carried); };
    out.set_location(in[loop].location);
    Tape& tape = tape_of(loop);
    const Values adjoints = tape.checkpoints.walk_back(tape.end, seeds, step, retreat);
    close(imports);
    add_to_slots(in.inits(loop), slots, adjoints);
  }

  const BufferPairs& gradients_;
  std::vector<BufferId> cleared_;
  Values adjoints_;                     // kNoId for zero
  std::optional<Footprint> footprint_;  // set inside a parallel loop
};

}  // namespace

bool is_float_extremum(const Module& module, const Instruction& at) {
  return at.op == Op::Atomic && (at.combine == Op::Min || at.combine == Op::Max) &&
         is_float(module.buffer(at.ref).type);
}

std::vector<BufferId> extremum_targets(const Module& module) {
  std::set<BufferId> targets;
  for (const Instruction& at : module.instructions) {
    if (is_float_extremum(module, at)) targets.insert(at.ref);
  }
  return {targets.begin(), targets.end()};
}

Module reverse_mode(const Module& module, BufferPairs gradients, const AdjointOptions& options) {
  if (!has_any_pair(gradients)) {
    Module empty{module.signature};
    empty.signature.results.clear();
    return empty;
  }
  std::vector<bool> has_gradient(module.signature.buffers.size());
  for (BufferId id = 0; id < gradients.size(); ++id) has_gradient[id] = gradients[id] != kNoBuffer;
  // Merging the loads of one element also merges the additions to its gradient.
  Module primal =
      drop_dead_code(forward_memory_but_updates(normalise_for_adjoint(module, has_gradient)));
  std::vector<BufferId> cleared = add_scratch_derivatives(primal, gradients);
  // The adjoint recomputes the extrema in scratch buffers itself, and must round consistently too.
  for (const BufferId target : extremum_targets(primal)) {
    if (gradients[target] != kNoBuffer) primal.signature.fast_math = false;
  }
  ReverseMode pass(primal, gradients, std::move(cleared));
  pass.is_differentiable = options.is_differentiable;
  Module adjoint = pass.tidy(pass.run());
  if (options.warn) std::ranges::for_each(find_overwrites(primal, adjoint), options.warn);
  return adjoint;
}

}  // namespace taichi_like::codegen
