// The builder's control flow.
#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "codegen/errors.h"
#include "codegen/ir/builder.h"
#include "codegen/ir/refusal.h"
#include "codegen/ir/verifier.h"

namespace taichi_like::ir {

using codegen::ensure;

namespace {

// Passes recurse into regions, and the time of some grows with the depth.
constexpr std::size_t kMaxDepth = 4000;

}  // namespace

Id Builder::open(Instruction instruction, Ids operands, Ids arguments_like) {
  if (open_.size() == kMaxDepth) {
    refuse(signature(), location_,
           fmt::format(
               "passes the limit of {} nested branches and loops, in which each earlier break, "
               "continue or return counts as one. Use a run-time loop in place of a static one.",
               kMaxDepth));
  }
  const Id id = append(instruction, operands);
  append_markers(Op::Argument, id, arguments_like);
  open_.push_back({id, trail_.size()});
  return id;
}

Id Builder::innermost(Op expected) const {
  ensure(!open_.empty() && module_.op(open_.back().id) == expected, "regions are not nested");
  return open_.back().id;
}

Id Builder::yield(Ids values) { return append({.op = Op::Yield, .ref = open_.back().id}, values); }

void Builder::forget_region_values() {
  for (; trail_.size() > open_.back().trail_size; trail_.pop_back()) numbered_.erase(trail_.back());
}

Id Builder::close(Ids values) {
  const Id id = open_.back().id;
  const Id last = yield(values);
  module_.instructions[id].ref = last;
  forget_region_values();
  open_.pop_back();
  verify_instruction(module_, id);
  return id;
}

Id Builder::begin_if(Id condition) { return open({.op = Op::If}, {&condition, 1}); }

void Builder::begin_else() {
  const Id id = innermost(Op::If);
  ensure(module_[id].imm == 0, "an if has one else");
  const Id first = yield({});
  module_.instructions[id].imm = first;
  forget_region_values();
}

Values Builder::end_if(Ids then_values, Ids else_values) {
  const Id id = innermost(Op::If);
  ensure(then_values.size() == else_values.size(), "both sides of an if yield as many values");
  if (module_[id].imm == 0) begin_else();

  // If both values are defined outside the `if`, a select replaces the result.
  const auto outside = [&](Id value) { return value < id || is_ambient(module_.op(value)); };
  const auto selects = [&](std::size_t k) {
    return outside(then_values[k]) && outside(else_values[k]);
  };
  Values then_kept;
  Values else_kept;
  for (std::size_t k = 0; k < then_values.size(); ++k) {
    if (selects(k)) continue;
    then_kept.push_back(then_values[k]);
    else_kept.push_back(else_values[k]);
  }
  const auto first = static_cast<Id>(module_[id].imm);
  set_operands(first, then_kept);
  module_.instructions[id].count = static_cast<std::uint32_t>(then_kept.size());
  close(else_kept);

  const Id condition = module_.operand(id, 0);
  const auto inside = std::span(module_.instructions).subspan(id + 1);
  if (std::ranges::all_of(inside, [](const Instruction& at) {
        return at.op == Op::Yield || at.op == Op::Nop || is_ambient(at.op);
      })) {
    for (const Id part : {id, first, module_[id].ref}) module_.instructions[part] = {};
  }

  const Values results = append_markers(Op::Result, id, then_kept);
  auto next_result = results.begin();
  Values values;
  for (std::size_t k = 0; k < then_values.size(); ++k) {
    values.push_back(selects(k) ? select(condition, then_values[k], else_values[k])
                                : *next_result++);
  }
  return values;
}

Id Builder::begin_while(Ids inits) {
  return open({.op = Op::While, .count = static_cast<std::uint32_t>(inits.size())}, inits, inits);
}

void Builder::begin_while_body(Id condition, Ids exits) {
  const Id id = innermost(Op::While);
  ensure(module_[id].imm == 0, "a while has one body");
  Values operands{condition};
  operands.insert(operands.end(), exits.begin(), exits.end());
  const Id first = yield(operands);
  module_.instructions[id].imm = first;
}

Id Builder::begin_counted(Op op, Ids bounds, Ids inits, std::uint64_t imm) {
  ensure(bounds.size() % 2 == 0, "a loop needs a begin and an end for each axis");
  Values operands(bounds.begin(), bounds.end());
  operands.insert(operands.end(), inits.begin(), inits.end());
  return open({.op = op, .count = static_cast<std::uint32_t>(inits.size()), .imm = imm}, operands,
              Ids(operands).subspan(bounds.size() / 2));
}

Id Builder::begin_for(Ids bounds, Ids inits, LoopLanes lanes) {
  return begin_counted(Op::For, bounds, inits, lanes.packed());
}

Id Builder::begin_parallel(Ids bounds, std::uint32_t block_size) {
  ensure(at_top_level(), "a parallel loop must be at the top level");
  // A loop with no axes has one iteration, so it is serial.
  return bounds.empty() ? begin_for(bounds) : begin_counted(Op::Parallel, bounds, {}, block_size);
}

Values Builder::end_loop(Ids nexts) {
  ensure(!open_.empty() && is_loop(module_.op(open_.back().id)), "regions are not nested");
  const Instruction& loop = module_[open_.back().id];
  ensure(loop.op != Op::While || loop.imm != 0, "a while needs a body");
  return append_markers(Op::Result, close(nexts), nexts);
}

Id Builder::begin_block() { return open({.op = Op::Block}, {}); }

void Builder::end_block() {
  const Id id = innermost(Op::Block);
  if (open_.back().left) {
    close({});
    return;
  }
  module_.instructions[id] = {};
  open_.pop_back();
}

void Builder::exit(Op op, Id region) {
  const auto target = std::ranges::find(open_, region, &OpenRegion::id);
  ensure(target != open_.end(), "an exit needs an open region");
  ensure(std::none_of(target, open_.end(),
                      [&](const OpenRegion& at) { return module_.op(at.id) == Op::Function; }),
         "an exit cannot leave a function");
  append_checked({.op = op}, {&region, 1});
  if (op == Op::Continue) return;
  target->left = true;
  for (auto left = target; left != open_.end(); ++left) {
    if (module_.op(left->id) == Op::Parallel) module_.instructions[left->id].op = Op::For;
  }
}

void Builder::break_from(Id region) { exit(Op::Break, region); }

void Builder::continue_in(Id loop) { exit(Op::Continue, loop); }

Id Builder::begin_function(Ids arguments) {
  return open({.op = Op::Function}, arguments, arguments);
}

Values Builder::call(Id function, Ids arguments, std::span<const Type> results, Message overflow) {
  overflow.kind = Message::Kind::Failure;
  return call(function, arguments, results, CallTraits{add_message(std::move(overflow), {})});
}

Values Builder::call(Id function, Ids arguments, std::span<const Type> results, CallTraits traits) {
  Values operands{function};
  operands.insert(operands.end(), arguments.begin(), arguments.end());
  const auto count = static_cast<std::uint32_t>(results.size());
  const std::uint64_t imm = (std::uint64_t{traits.height} << 1) | (traits.is_pure ? 1U : 0U);
  const Id id = append_checked({.op = Op::Call, .count = count, .ref = traits.overflow, .imm = imm},
                               operands);
  Values values;
  for (const Type type : results)
    values.push_back(append({.op = Op::Result, .type = type, .ref = id}));
  return values;
}

Values Builder::end_function(Ids results) {
  module_.instructions[innermost(Op::Function)].count = static_cast<std::uint32_t>(results.size());
  return append_markers(Op::Result, close(results), results);
}

Id Builder::begin_task(Plan plan) {
  ensure(open_.empty(), "tasks do not nest");
  signature().plans.push_back(std::move(plan));
  // Tasks share nothing, so no earlier value may be reused.
  for (; !trail_.empty(); trail_.pop_back()) numbered_.erase(trail_.back());
  return open({.op = Op::Task, .imm = signature().plans.size() - 1}, {});
}

void Builder::end_task() {
  innermost(Op::Task);
  close({});
}

bool Builder::at_top_level() const {
  return std::ranges::all_of(open_, [&](const OpenRegion& region) {
    return module_.op(region.id) == Op::Task ||
           (module_.op(region.id) == Op::Block && !region.left);
  });
}

bool Builder::is_unreachable() const {
  return std::ranges::any_of(open_, [&](const OpenRegion& region) {
    const bool is_in_else = module_[region.id].imm != 0;
    return module_.op(region.id) == Op::If &&
           module_.integer(module_.operand(region.id, 0)) == (is_in_else ? 1 : 0);
  });
}

bool Builder::was_left(Id region) const {
  const auto found = std::ranges::find(open_, region, &OpenRegion::id);
  return found != open_.end() && found->left;
}

}  // namespace taichi_like::ir
