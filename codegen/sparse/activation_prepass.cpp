#include "codegen/sparse/activation_prepass.h"

#include <algorithm>
#include <utility>

namespace taichi_like::codegen::sparse {

using namespace ir;

ActivationPrepass::ActivationPrepass(const Module& module, Id loop,
                                     const std::function<bool(Id)>& is_early)
    : m_(module), loop_(loop), late_(module[loop].ref - loop + 1), parents_{loop} {
  Values open{loop};
  for (Id id = loop + 1; id < m_[loop].ref; ++id) {
    parents_.push_back(open.back());
    if (id == m_[open.back()].ref) open.pop_back();
    if (is_region(m_.op(id))) open.push_back(id);
    if (m_.op(id) == Op::Load) late_[id - loop] = !is_early(id);
  }
  for (bool changed = true; std::exchange(changed, false);) {
    for (Id id = loop + 1; id < m_[loop].ref; ++id) {
      if (!late_[id - loop] && infer(id)) late_[id - loop] = changed = true;
    }
  }
}

bool ActivationPrepass::any_late(Ids ids) const {
  return std::ranges::any_of(ids, [&](Id id) { return is_late(id); });
}

bool ActivationPrepass::infer(Id id) const {
  const Instruction& at = m_[id];
  if (at.op == Op::Result) return infer_result(id);
  if (at.op == Op::Argument && at.ref != loop_) {
    const std::size_t k = id - at.ref - 1;
    const std::size_t rank = m_.rank(at.ref);
    if (k < rank) return is_late(at.ref);
    return is_late(m_.inits(at.ref)[k - rank]) || is_late(m_.operand(m_[at.ref].ref, k - rank));
  }
  if (at.op == Op::While) return is_late(m_.operand(m_.first_region(id).end, 0));
  if (at.op == Op::For) return any_late(m_.operands(id).first(2));
  // A load that is made only in some iterations may have no valid address in the others.
  if (at.op == Op::Load && !covers(id)) return true;
  return at.op == Op::Atomic || at.op == Op::Get || any_late(m_.operands(id));
}

bool ActivationPrepass::infer_result(Id id) const {
  const Id owner = m_[id].ref;
  const std::size_t k = id - m_.result(owner, 0);
  const Op op = m_.op(owner);
  if (is_late(owner) || !is_region(op)) return is_late(owner);
  const Id first_yield = m_.first_region(owner).end;
  if (op == Op::While) return is_late(m_.operand(first_yield, k + 1));
  if (op == Op::For) return is_late(Module::argument(owner, k + 1));
  return is_late(m_.operand(first_yield, k)) || is_late(m_.operand(m_[owner].ref, k));
}

bool ActivationPrepass::covers(Id access) const {
  for (Id region = parents_[access - loop_]; region != loop_; region = parents_[region - loop_]) {
    if (is_late(region)) return false;
  }
  return !any_late(m_.access(access).indices);
}

}  // namespace taichi_like::codegen::sparse
