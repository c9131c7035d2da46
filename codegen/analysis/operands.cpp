#include "codegen/analysis/operands.h"

#include <algorithm>
#include <set>

namespace taichi_like::codegen {

using namespace ir;

Values with_operands(const Module& m, Id value, const std::function<bool(Id)>& is_opened) {
  std::set<Id> found{value};
  for (Values pending{value}; !pending.empty();) {
    const Id id = pending.back();
    pending.pop_back();
    if (!is_opened(id)) continue;
    for (const Id operand : m.operands(id)) {
      if (found.insert(operand).second) pending.push_back(operand);
    }
  }
  return {found.begin(), found.end()};
}

Values steps_to(const Module& m, Id loop, Ids values) {
  std::set<Id> found;
  for (Values pending(values.begin(), values.end()); !pending.empty();) {
    const Id value = pending.back();
    pending.pop_back();
    const Id id = m.op(value) == Op::Result ? m[value].ref : value;
    if (!m.contains(loop, id) || !found.insert(id).second) continue;
    pending.insert(pending.end(), m.operands(id).begin(), m.operands(id).end());
  }
  return {found.begin(), found.end()};
}

Id first_term(const Module& m, Id condition, bool of_and) {
  const Id branch = m[condition].ref;
  if (m.op(condition) != Op::Result || m.op(branch) != Op::If) return kNoId;
  const Id first = m.operand(branch, 0);
  const Range short_cut = of_and ? m.second_region(branch) : m.first_region(branch);
  const Id value = m.operand(short_cut.end, condition - m.result(branch, 0));
  return value == first || m.integer(value) == (of_and ? 0 : 1) ? first : kNoId;
}

Values terms_of(const Module& m, Id condition) {
  const auto is_and = [&](Id id) { return m.op(id) == Op::And; };
  Values terms = with_operands(m, condition, is_and);
  std::erase_if(terms, is_and);
  return terms;
}

bool tests_a_float(const Module& m, Id condition) {
  return std::ranges::any_of(terms_of(m, condition), [&](Id term) {
    return info(m.op(term)).form == Form::Compare && is_float(m.type(m.operand(term, 0)));
  });
}

}  // namespace taichi_like::codegen
