#include "taichi_like/lang/known_values.h"

#include <utility>
#include <vector>

#include "codegen/ir/fold.h"

namespace taichi_like::detail {

using ir::Constant;
using ir::Id;
using ir::Module;
using ir::Op;

namespace {

bool is_open(const Module& m, Id id) { return ir::is_region(m.op(id)) && m[id].ref == 0; }

}  // namespace

std::optional<Constant> KnownValues::of(const Module& module, Id value) {
  // A block that was open at the last call may have gained an early exit, making its rest
  // conditional.
  for (const Id block : open_blocks_) {
    if (module.op(block) != Op::Block || module[block].ref < followed_) continue;
    forget_assigned(module, {followed_, module[block].ref});
    followed_ = module[block].ref;
  }
  std::erase_if(open_blocks_, [&](Id block) { return !is_open(module, block); });
  follow(module, {std::exchange(followed_, module.size()), module.size()});
  return known(module, value);
}

std::optional<Constant> KnownValues::known(const Module& m, Id value) const {
  const auto found = values_.find(value);
  return found == values_.end() ? m.constant(value) : found->second;
}

void KnownValues::follow(const Module& m, ir::Range range) {
  for (Id id = range.begin; id < range.end; ++id) {
    const Op op = m.op(id);
    if (ir::is_pure(op) && !ir::is_ambient(op)) {
      follow_arithmetic(m, id);
    } else if (op == Op::Poison) {
      const auto holds = known(m, m.operand(id, 0));
      const auto value = known(m, m.operand(id, 1));
      if (holds && holds->bits != 0 && value) values_[id] = *value;
    } else if (op == Op::Local) {
      variables_[id].rest_is_zero = !m.is_unset(id);
    } else if (op == Op::Get || op == Op::Set || op == Op::Update) {
      follow_variable(m, id);
    } else if (is_open(m, id)) {
      open_blocks_.push_back(id);
    } else if (ir::is_region(op)) {
      follow_region(m, id);
      id = m[id].ref;
    }
  }
}

void KnownValues::follow_arithmetic(const Module& m, Id id) {
  if (!ir::can_fold(m.op(id))) return;
  std::vector<Constant> operands;
  for (const Id operand : m.operands(id)) {
    const auto value = known(m, operand);
    if (!value) return;
    operands.push_back(*value);
  }
  values_[id] = ir::fold(m.op(id), m.type(id), operands);
}

void KnownValues::follow_variable(const Module& m, Id id) {
  const Id local = m.operand(id, 0);
  Variable& variable = variables_[local];
  const auto index = known(m, m.operand(id, 1));
  if (!index || index->as_int() < 0 || index->as_int() >= m[local].count) {
    if (m.op(id) != Op::Get) variable = {};
    return;
  }
  if (m.op(id) != Op::Get) {
    variable.entries[index->as_int()] =
        m.op(id) == Op::Set ? known(m, m.operand(id, 2)) : std::nullopt;
    return;
  }
  const auto entry = variable.entries.find(index->as_int());
  if (entry == variable.entries.end()) {
    if (variable.rest_is_zero) values_[id] = {m.type(id), 0};
  } else if (const auto& value = entry->second) {
    values_[id] = *value;
  }
}

void KnownValues::follow_region(const Module& m, Id id) {
  if (const auto test = m.op(id) == Op::If ? known(m, m.operand(id, 0)) : std::nullopt) {
    const ir::Range side = test->bits != 0 ? m.first_region(id) : m.second_region(id);
    follow(m, side);
    for (std::uint32_t k = 0; k < m[id].count; ++k) {
      if (const auto value = known(m, m.operand(side.end, k))) values_[m.result(id, k)] = *value;
    }
    return;
  }
  forget_assigned(m, {id, m[id].ref});
}

void KnownValues::forget_assigned(const Module& m, ir::Range range) {
  for (Id at = range.begin; at < range.end; ++at) {
    if (m.op(at) == Op::Set || m.op(at) == Op::Update) variables_.erase(m.operand(at, 0));
  }
}

}  // namespace taichi_like::detail
