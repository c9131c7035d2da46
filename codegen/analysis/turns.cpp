#include "codegen/analysis/turns.h"

#include <algorithm>

#include "codegen/analysis/values.h"

namespace taichi_like::codegen {

using namespace ir;

bool Turns::can_split(const Module& m, Id loop) {
  constexpr Id kMaxLength = 3000;
  for (Id id = loop + 1; id < m[loop].ref; ++id) {
    const Op op = m.op(id);
    if (!is_pure(op) && op != Op::If && op != Op::Load && op != Op::Store && op != Op::Check &&
        info(op).form != Form::Marker) {
      return false;
    }
  }
  return m[loop].ref - loop <= kMaxLength;
}

Turns::Turns(const Module& module, Id loop, const Variance& variance)
    : m_(module),
      loop_(loop),
      variance_(variance),
      written_(written_buffers(module, loop)),
      flags_(module[loop].ref - loop + 1) {
  mark_waiting(m_.first_region(loop));
  mark_needed();
}

// True if anything in the range waits.
bool Turns::mark_waiting(Range range) {
  bool any = false;
  for (Id id = range.begin; id < range.end; id = m_.next(id)) {
    const auto is_waiting = [&](Id operand) { return waits(operand); };
    if (std::ranges::any_of(m_.operands(id), is_waiting) ||
        (is_access(m_.op(id)) && written_[m_[id].ref])) {
      for (Id part = id; part < m_.next(id); ++part) set(part, kWaits | kInTurn);
    } else if (m_.op(id) == Op::If) {
      const Range first = m_.first_region(id);
      const Range second = m_.second_region(id);
      bool is_shared = mark_waiting(first);
      is_shared |= mark_waiting(second);
      for (Id k = 0; k < m_[id].count; ++k) {
        if (!waits(m_.operand(first.end, k)) && !waits(m_.operand(second.end, k))) continue;
        set(m_.result(id, k), kWaits);
        is_shared = true;
      }
      if (!is_shared) continue;
      for (const Id part : {id, first.end, second.end}) set(part, kInTurn);
      for (Id k = 0; k < m_[id].count; ++k) set(m_.result(id, k), kInTurn);
    }
    any |= runs_in_turn(id);
  }
  return any;
}

void Turns::mark_needed() {
  for (Id id = m_[loop_].ref - 1; id > loop_; --id) {
    if (!runs_in_turn(id)) continue;
    for (const Id operand : m_.operands(id)) need(operand);
  }
}

// An index is quicker to compute again than to hand on, and an address looks into its product.
void Turns::need(Id value) {
  const Op op = m_.op(value);
  if (!m_.contains(loop_, value) || runs_in_turn(value) || op == Op::Argument) return;
  const bool is_index =
      is_pure(op) && is_integer(m_.type(value)) && (variance_.stride(value) || op == Op::Mul);
  set(value, is_index ? kInTurn : kHandedOn);
}

double Turns::saving() const {
  constexpr double kHandingCost = 2;
  double whole = 0;
  double saved = 0;
  for (Id id = loop_ + 1; id < m_[loop_].ref; ++id) {
    const double cost = info(m_.op(id)).cost;
    whole += cost;
    if (is_pure(m_.op(id)) && !runs_in_turn(id) && !variance_.stride(id)) saved += cost;
    if (is_handed_on(id)) saved -= kHandingCost;
  }
  return saved / std::max(whole, 1.0);
}

}  // namespace taichi_like::codegen
