#include "codegen/ir/rewriter.h"

#include "codegen/errors.h"

namespace taichi_like::ir {

Rewriter::Rewriter(const Module& input)
    : own_output_(std::in_place, input.signature),
      in(input),
      out(*own_output_),
      mapped_(input.size(), kNoId) {
  out.signature().plans.clear();
  find_hoisted_locals();
}

Rewriter::Rewriter(const Module& input, Builder& output)
    : in(input), out(output), mapped_(input.size(), kNoId) {
  find_hoisted_locals();
}

void Rewriter::find_hoisted_locals() {
  for (Id id = 0; id < in.size(); ++id) {
    if (is_hoisted(id)) hoisted_.emplace(in.operand(id, 0), id);
  }
}

bool Rewriter::is_hoisted(Id id) const {
  return in.op(id) == Op::Local && in[id].operand_count > 0 &&
         in.op(in.operand(id, 0)) == Op::Block;
}

Module Rewriter::run() {
  rewrite_range(in.top_level());
  return out.finish();
}

void Rewriter::rewrite_range(Range range) {
  for (Id id = range.begin; id < range.end; id = in.next(id)) visit(id);
}

void Rewriter::visit(Id id) {
  if (is_ambient(in.op(id)) || in.op(id) == Op::Nop || is_hoisted(id)) return;
  out.set_location(map_location(in[id].location));
  // Emit a Block's hoisted locals first, since the region that defines them may be folded away.
  for (auto [local, end] = hoisted_.equal_range(id); local != end; ++local) rewrite(local->second);
  rewrite(id);
}

Values Rewriter::rewrite_region(Range region) {
  rewrite_range(region);
  return map(in.operands(region.end));
}

Id Rewriter::map(Id id) {
  if (mapped_[id] != kNoId) return mapped_[id];
  const Instruction& at = in[id];
  const std::uint32_t axis = in.axis(id);
  // clang-format off
  switch (at.op) {
    case Op::Const:   return mapped_[id] = out.constant({at.type, at.imm});
    case Op::Param:   return mapped_[id] = out.param(at.ref);
    case Op::Extent:  return mapped_[id] = out.extent(at.ref, axis);
    case Op::Stride:  return mapped_[id] = out.stride(at.ref, axis);
    case Op::Entropy: return mapped_[id] = out.entropy();
    default:          codegen::internal_error("a value is used before it is rewritten");
  }
  // clang-format on
}

Values Rewriter::map(Ids ids) {
  Values outputs;
  outputs.reserve(ids.size());
  for (const Id id : ids) outputs.push_back(map(id));
  return outputs;
}

void Rewriter::bind_results(Id id, Ids outputs) {
  for (std::size_t k = 0; k < outputs.size(); ++k) bind(in.result(id, k), outputs[k]);
}

void Rewriter::bind_arguments(Id loop, Id output, std::size_t count) {
  bind(loop, output);
  for (std::size_t k = 0; k < count; ++k) {
    bind(Module::argument(loop, k), Module::argument(output, k));
  }
}

Id Rewriter::copy_pure(Id id) {
  const Instruction& at = in[id];
  const Id first = map(in.operand(id, 0));
  if (at.op == Op::Cast) return out.cast(at.type, first);
  if (at.op == Op::BitCast) return out.bit_cast(at.type, first);
  if (at.operand_count == 1) return out.unary(at.op, first);
  const Id second = map(in.operand(id, 1));
  if (at.op == Op::Select) return out.select(first, second, map(in.operand(id, 2)));
  if (at.op == Op::Fma) return out.fma(first, second, map(in.operand(id, 2)));
  if (at.op == Op::Tangent) return out.tangent(first, second, map(in.operand(id, 2)));
  return out.binary(at.op, first, second);
}

void Rewriter::copy_access(Id id, BufferId buffer, Strategy strategy) {
  const Access access = in.access(id);
  const Values indices = map(access.indices);
  const Id component = map(access.component);
  const Values values = map(access.values);
  if (in.op(id) == Op::Load) {
    bind_results(id, out.load(buffer, indices, component, access.count));
  } else if (in.op(id) == Op::Store) {
    out.store(buffer, indices, component, values);
  } else {
    bind_results(id, out.atomic(in[id].combine, buffer, indices, component, values, strategy));
  }
}

void Rewriter::copy_if(Id id) {
  const Id condition = map(in.operand(id, 0));
  if (const auto known = out.module().integer(condition)) {
    bind_results(id, rewrite_region(*known != 0 ? in.first_region(id) : in.second_region(id)));
    return;
  }
  out.begin_if(condition);
  const Values then_values = rewrite_region(in.first_region(id));
  out.begin_else();
  const Values else_values = rewrite_region(in.second_region(id));
  bind_results(id, out.end_if(then_values, else_values));
}

void Rewriter::copy_as_selects(Id id) {
  const Id condition = map(in.operand(id, 0));
  const Values then_values = rewrite_region(in.first_region(id));
  const Values else_values = rewrite_region(in.second_region(id));
  for (std::size_t k = 0; k < then_values.size(); ++k)
    bind(in.result(id, k), out.select(condition, then_values[k], else_values[k]));
}

void Rewriter::copy_loop(Id id) {
  const Values inits = map(in.inits(id));
  const Values bounds = map(in.operands(id).first(std::size_t{2} * in.rank(id)));
  Id loop = kNoId;
  if (in.op(id) == Op::While) {
    loop = out.begin_while(inits);
  } else if (in.op(id) == Op::For) {
    loop = out.begin_for(bounds, inits, map_lanes(in.lanes(id)));
  } else {
    loop = out.begin_parallel(bounds, in.block_size(id));
  }
  bind_arguments(id, loop, in.rank(id) + inits.size());
  Values yielded = rewrite_region(in.first_region(id));
  if (in.op(id) == Op::While) {
    out.begin_while_body(yielded.front(), Ids(yielded).subspan(1));
    yielded = rewrite_region(in.second_region(id));
  }
  bind_results(id, out.end_loop(yielded));
}

// A function that never calls itself is inlined.
void Rewriter::copy_function(Id id) {
  const Values arguments = map(in.operands(id));
  if (!in.is_recursive(id)) {
    for (std::size_t k = 0; k < arguments.size(); ++k) bind(Module::argument(id, k), arguments[k]);
    return bind_results(id, rewrite_region(in.first_region(id)));
  }
  bind_arguments(id, out.begin_function(arguments), arguments.size());
  bind_results(id, out.end_function(rewrite_region(in.first_region(id))));
}

std::vector<Type> Rewriter::result_types(Id call) const {
  std::vector<Type> types(in[call].count);
  for (std::size_t k = 0; k < types.size(); ++k) types[k] = in.type(in.result(call, k));
  return types;
}

Values Rewriter::copy_call(Id id, Ids extra) {
  codegen::ensure(!in.is_later_call(id), "only an Inliner takes a call from outside its callee");
  Values operands = map(in.operands(id));
  std::vector<Type> results = result_types(id);
  for (const Id value : extra) {
    operands.push_back(value);
    results.push_back(out.type(value));
  }
  CallTraits traits = in.call_traits(id);
  if (traits.overflow != kNoMessage) traits.overflow = map_message(traits.overflow);
  return out.call(operands.front(), Ids(operands).subspan(1), results, traits);
}

void Rewriter::copy(Id id) {
  const Instruction& at = in[id];
  if (is_pure(at.op)) return bind(id, copy_pure(id));
  if (is_access(at.op)) return copy_access(id, at.ref, at.strategy);
  if (is_loop(at.op)) return copy_loop(id);
  if (at.op == Op::If) return copy_if(id);
  if (at.op == Op::Function) return copy_function(id);
  if (at.op == Op::Call) return bind_results(id, copy_call(id));
  if (at.op == Op::Local) {
    return bind(
        id, in.is_unset(id) ? out.unset_local(at.type, at.count) : out.local(at.type, at.count));
  }
  const Values operands = map(in.operands(id));
  switch (at.op) {
    case Op::Block:
      bind(id, out.begin_block());
      rewrite_range(in.first_region(id));
      return out.end_block();
    case Op::Task:
      out.begin_task(in.plan(id));
      rewrite_range(in.first_region(id));
      return out.end_task();
    case Op::Break:
      return out.break_from(operands[0]);
    case Op::Continue:
      return out.continue_in(operands[0]);
    case Op::Get:
      return bind(id, out.get(operands[0], operands[1]));
    case Op::Set:
      return out.set(operands[0], operands[1], operands[2]);
    case Op::Update:
      return bind(id, out.update(at.combine, operands[0], operands[1], operands[2]));
    case Op::Every:
      return bind(id, out.every(operands[0]));
    case Op::Likely:
      return bind(id, out.likely(operands[0]));
    case Op::Distinct:
      return bind(id, out.distinct(operands));
    case Op::Poison:
      return bind(id, out.poison(operands[0], operands[1], map_message(at.ref)));
    case Op::Check:
      return out.check(operands[0], map_message(at.ref), Ids(operands).subspan(1));
    case Op::Simt:
      return bind(id, out.simt(in.simt_kind(id), operands));
    case Op::Random:
      return bind(id, out.random(at.type));
    case Op::Report:
      return out.report(map_message(at.ref), operands);
    default:
      codegen::internal_error("an instruction cannot be copied");
  }
}

}  // namespace taichi_like::ir
