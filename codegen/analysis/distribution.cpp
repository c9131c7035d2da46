#include "codegen/analysis/distribution.h"

#include <algorithm>

#include "codegen/analysis/values.h"

namespace taichi_like::codegen {

using namespace ir;

bool LoopDistribution::is_possible(const Module& m, Id loop) {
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

LoopDistribution::LoopDistribution(const Module& module, Id loop, const Variance& variance)
    : m_(module),
      loop_(loop),
      variance_(variance),
      written_(written_buffers(module, loop)),
      flags_(module[loop].ref - loop + 1) {
  mark_dependent(m_.first_region(loop));
  mark_needed();
}

// True if anything in the range is in the scalar part.
bool LoopDistribution::mark_dependent(Range range) {
  bool any = false;
  for (Id id = range.begin; id < range.end; id = m_.next(id)) {
    const auto depends = [&](Id operand) { return is_dependent(operand); };
    if (std::ranges::any_of(m_.operands(id), depends) ||
        (is_access(m_.op(id)) && written_[m_[id].ref])) {
      for (Id part = id; part < m_.next(id); ++part) set(part, kDependent | kSequential);
    } else if (m_.op(id) == Op::If) {
      const Range first = m_.first_region(id);
      const Range second = m_.second_region(id);
      bool is_shared = mark_dependent(first);
      is_shared |= mark_dependent(second);
      for (Id k = 0; k < m_[id].count; ++k) {
        if (!is_dependent(m_.operand(first.end, k)) && !is_dependent(m_.operand(second.end, k)))
          continue;
        set(m_.result(id, k), kDependent);
        is_shared = true;
      }
      if (!is_shared) continue;
      for (const Id part : {id, first.end, second.end}) set(part, kSequential);
      for (Id k = 0; k < m_[id].count; ++k) set(m_.result(id, k), kSequential);
    }
    any |= is_sequential(id);
  }
  return any;
}

void LoopDistribution::mark_needed() {
  for (Id id = m_[loop_].ref - 1; id > loop_; --id) {
    if (!is_sequential(id)) continue;
    for (const Id operand : m_.operands(id)) need(operand);
  }
}

// An index is cheaper to recompute than to spill, and the emitter must see an address' product.
void LoopDistribution::need(Id value) {
  const Op op = m_.op(value);
  if (!m_.contains(loop_, value) || is_sequential(value) || op == Op::Argument) return;
  const bool is_index =
      is_pure(op) && is_integer(m_.type(value)) && (variance_.stride(value) || op == Op::Mul);
  set(value, is_index ? kSequential : kSpilled);
}

double LoopDistribution::saving() const {
  constexpr double kSpillCost = 2;
  double whole = 0;
  double saved = 0;
  for (Id id = loop_ + 1; id < m_[loop_].ref; ++id) {
    const double cost = info(m_.op(id)).cost;
    whole += cost;
    if (is_pure(m_.op(id)) && !is_sequential(id) && !variance_.stride(id)) saved += cost;
    if (is_spilled(id)) saved -= kSpillCost;
  }
  return saved / std::max(whole, 1.0);
}

}  // namespace taichi_like::codegen
