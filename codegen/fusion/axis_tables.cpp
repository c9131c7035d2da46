#include "codegen/fusion/axis_tables.h"

#include <algorithm>
#include <array>
#include <functional>

#include "codegen/ir/fold.h"

namespace taichi_like::codegen::fusion {
namespace {

using namespace ir;
using Flags = AxisTables::Flags;

template <class Combine>
Flags zip(Flags a, const Flags& b, Combine combine) {
  for (std::size_t k = 0; k < a.size(); ++k) a[k] = combine(a[k], b[k]);
  return a;
}

std::size_t length_of(const Module& m, Id loop, std::uint32_t axis) {
  return constant_extent(m, loop, axis).value_or(0);
}

}  // namespace

AxisTables::AxisTables(const Module& module)
    : m_(module), known_(module.size()), axes_(module.size()), parents_(module.size()) {
  Values open{kNoId};
  for (Id id = 0; id < m_.size(); ++id) {
    const Op op = m_.op(id);
    parents_[id] = open.back();
    if (open.back() != kNoId && id == m_[open.back()].ref) open.pop_back();
    if (is_region(op)) open.push_back(id);
    if (op == Op::Argument) axes_[id] = Axes{1} << (id - m_[id].ref - 1);
    // The host might round a float differently.
    const Values from = inputs(id);
    known_[id] = !is_float(m_.type(id)) && (op == Op::Const || op == Op::Argument || !from.empty());
    for (const Id input : from) {
      known_[id] = known_[id] && known_[input];
      axes_[id] |= axes_[input];
    }
  }
}

Values AxisTables::inputs(Id value) const {
  if (is_pure(m_.op(value))) return {m_.operands(value).begin(), m_.operands(value).end()};
  const Id branch = m_[value].ref;
  if (m_.op(value) != Op::Result || m_.op(branch) != Op::If) return {};
  const std::size_t k = value - m_.result(branch, 0);
  return {m_.operand(branch, 0), m_.operand(m_.first_region(branch).end, k),
          m_.operand(m_[branch].ref, k)};
}

const std::vector<Constant>& AxisTables::values(Id value, Id loop, std::uint32_t axis) {
  const auto [entry, is_new] = values_.try_emplace({value, loop, axis});
  std::vector<Constant>& table = entry->second;
  if (!is_new) return table;
  table.assign(length_of(m_, loop, axis), m_.constant(value).value_or(Constant{}));
  if (m_.op(value) == Op::Const) return table;
  if (m_.op(value) == Op::Argument) {
    std::int64_t index = m_.integer(m_.operand(loop, std::size_t{2} * axis)).value_or(0);
    for (Constant& next : table) next = Constant::of_int(m_.type(value), index++);
    return table;
  }
  std::vector<const std::vector<Constant>*> from;
  for (const Id input : inputs(value)) from.push_back(&values(input, loop, axis));
  const Op op = m_.op(value) == Op::Result ? Op::Select : m_.op(value);
  std::array<Constant, 3> operands;
  for (std::size_t k = 0; k < table.size(); ++k) {
    for (std::size_t n = 0; n < from.size(); ++n) operands[n] = (*from[n])[k];
    table[k] = fold(op, m_.type(value), std::span(operands).first(from.size()));
  }
  return table;
}

Flags AxisTables::may_run(Id id, Id loop, std::uint32_t axis) {
  Flags runs(length_of(m_, loop, axis), true);
  for (Id branch = parents_[id]; branch != kNoId && m_.op(branch) == Op::If;
       branch = parents_[branch]) {
    const bool is_then = id < m_.first_region(branch).end;
    runs = zip(std::move(runs), may_be(m_.operand(branch, 0), is_then, loop, axis),
               std::logical_and());
  }
  return runs;
}

const Flags& AxisTables::may_be(Id condition, bool truth, Id loop, std::uint32_t axis) {
  const std::tuple key(condition, truth, loop, axis);
  if (const auto known = flags_.find(key); known != flags_.end()) return known->second;
  return flags_[key] = infer(condition, truth, loop, axis);
}

Flags AxisTables::infer(Id condition, bool truth, Id loop, std::uint32_t axis) {
  Flags flags(length_of(m_, loop, axis), true);
  if (known_[condition] && (axes_[condition] & ~(Axes{1} << axis)) == 0) {
    const std::vector<Constant>& table = values(condition, loop, axis);
    for (std::size_t k = 0; k < flags.size(); ++k) flags[k] = (table[k].bits != 0) == truth;
    return flags;
  }
  const Op op = m_.op(condition);
  const Values from = inputs(condition);
  const auto input = [&](std::size_t k, bool wanted) {
    return may_be(from[k], wanted, loop, axis);
  };
  if (op == Op::Not) return input(0, !truth);
  if (op == Op::And || op == Op::Or) {
    return truth == (op == Op::And) ? zip(input(0, truth), input(1, truth), std::logical_and())
                                    : zip(input(0, truth), input(1, truth), std::logical_or());
  }
  if (from.size() != 3) return flags;
  return zip(zip(input(0, true), input(1, truth), std::logical_and()),
             zip(input(0, false), input(2, truth), std::logical_and()), std::logical_or());
}

}  // namespace taichi_like::codegen::fusion
