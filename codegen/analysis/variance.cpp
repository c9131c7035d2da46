#include "codegen/analysis/variance.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

namespace taichi_like::codegen {

using namespace ir;

namespace {

// Larger strides gain nothing, and could overflow between the lanes of one vector.
constexpr std::int64_t kMaxStride = 1 << 24;

std::optional<std::int64_t> uniform_if(bool uniform) {
  return uniform ? std::optional<std::int64_t>(0) : std::nullopt;
}

}  // namespace

Variance::Variance(const Module& module, Id loop, std::int64_t spacing)
    : m_(module), loop_(loop), spacing_(spacing) {
  if (loop == kNoId) return;
  // Optimistic fixed point: loop-carried values start as uniform, until a sweep shows otherwise.
  strides_.assign(module[loop].ref - loop, 0);
  while (sweep()) {
  }
}

std::optional<std::int64_t> Variance::stride(Id id) const {
  return loop_ != kNoId && m_.contains(loop_, id) ? strides_[id - loop_ - 1] : 0;
}

bool Variance::all_uniform(Ids ids) const {
  return std::ranges::all_of(ids, [&](Id id) { return is_uniform(id); });
}

bool Variance::diverges(Id region) const {
  if (m_.op(region) == Op::While) return !is_uniform(m_.operand(m_.first_region(region).end, 0));
  return !all_uniform(m_.operands(region).first(m_.op(region) == Op::If ? 1 : 2));
}

bool Variance::sweep() {
  bool changed = false;
  for (Id id = loop_ + 1; id < m_[loop_].ref; ++id) {
    const Stride inferred = infer(id);
    changed |= std::exchange(strides_[id - loop_ - 1], inferred) != inferred;
  }
  return changed;
}

Variance::Stride Variance::infer(Id id) const {
  const Op op = m_.op(id);
  if (op == Op::Argument) return infer_argument(id);
  if (op == Op::Result) return infer_result(id);
  if (!is_pure(op)) return uniform_if(op == Op::Every || op == Op::Likely || op == Op::Distinct);
  if (all_uniform(m_.operands(id))) return 0;
  if (!is_integer(m_.type(id)) || bit_width(m_.type(id)) < 32) return std::nullopt;
  const Stride result = infer_arithmetic(id);
  // A value like `i - i` stays varying: as a uniform it would need a scalar that nothing computes.
  return result && *result != 0 && std::abs(*result) <= kMaxStride ? result : std::nullopt;
}

Variance::Stride Variance::infer_arithmetic(Id id) const {
  const Ids operands = m_.operands(id);
  const Stride a = stride(operands.front());
  const Stride b = stride(operands.back());
  if (!a || !b) return std::nullopt;
  const std::int64_t factor = m_.integer(operands.back()).value_or(kMaxStride + 1);
  const Type from = m_.type(operands.front());
  switch (m_.op(id)) {
    case Op::Add:
      return *a + *b;
    case Op::Sub:
      return *a - *b;
    case Op::Neg:
      return -*a;
    case Op::Mul:
      return -kMaxStride <= factor && factor <= kMaxStride ? Stride(*a * factor) : std::nullopt;
    case Op::Shl:
      return 0 <= factor && factor <= 24 ? Stride(*a * (1 << factor)) : std::nullopt;
    case Op::Cast:
      // An inactive first lane may be negative, and zero-extending it would break the stride.
      return is_signed(from) || bit_width(m_.type(id)) <= bit_width(from) ? a : std::nullopt;
    default:
      return std::nullopt;
  }
}

// Lanes that have left a divergent loop keep computing unused values, so its counter stays uniform.
Variance::Stride Variance::infer_argument(Id id) const {
  const Id loop = m_[id].ref;
  const std::size_t k = id - loop - 1;
  const std::size_t rank = m_.rank(loop);
  if (m_.op(loop) == Op::Function) return std::nullopt;
  if (loop == loop_ && k >= rank) return std::nullopt;  // each lane has its own partial result
  if (loop == loop_) return k + 1 == rank ? spacing_ : 0;
  if (k < rank) return stride(m_.operand(loop, 2 * k));
  return uniform_if(is_uniform(m_.inits(loop)[k - rank]) &&
                    is_uniform(m_.operand(m_[loop].ref, k - rank)));
}

// Any value that leaves divergent control flow is varying.
Variance::Stride Variance::infer_result(Id id) const {
  const Id owner = m_[id].ref;
  const std::size_t k = id - m_.result(owner, 0);
  const Op op = m_.op(owner);
  if (op == Op::Load) return uniform_if(all_uniform(m_.operands(owner)));
  if (op == Op::Atomic || op == Op::Function || op == Op::Call || diverges(owner))
    return std::nullopt;
  const Id first_yield = m_.first_region(owner).end;
  if (op == Op::While) return uniform_if(is_uniform(m_.operand(first_yield, k + 1)));
  if (op == Op::For) return stride(Module::argument(owner, k + 1));
  return uniform_if(is_uniform(m_.operand(first_yield, k)) &&
                    is_uniform(m_.operand(m_[owner].ref, k)));
}

}  // namespace taichi_like::codegen
