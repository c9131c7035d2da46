#include "codegen/analysis/intervals.h"

#include <algorithm>

namespace taichi_like::codegen {

using namespace ir;

namespace {

constexpr Wide kBeyondAnyType = Wide{1} << 100;
constexpr Interval kUnknown{-kBeyondAnyType, kBeyondAnyType};
constexpr Wide kLongestAxis = Wide{1} << 56;

Interval hull(Interval a, Interval b) { return {std::min(a.low, b.low), std::max(a.high, b.high)}; }

Interval product(Interval a, Interval b) {
  const Interval small = interval_of(Type::I64);
  if (!small.contains(a) || !small.contains(b)) return kUnknown;
  const auto [low, high] =
      std::minmax({a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high});
  return {low, high};
}

Wide floor_quotient(Wide a, Wide b) { return (a / b) - (a % b < 0 ? 1 : 0); }

}  // namespace

Interval interval_of(Type type) {
  const Wide count = Wide{1} << bit_width(type);
  return is_signed(type) ? Interval{-count / 2, (count / 2) - 1} : Interval{0, count - 1};
}

Wide value_of(Constant integer) {
  return is_signed(integer.type) ? Wide{integer.as_int()} : Wide{integer.bits};
}

Intervals::Intervals(const Module& module)
    : m_(module), intervals_(module.size(), kUnknown), never_wraps_(module.size()) {
  for (Id id = 0; id < m_.size(); ++id) {
    if (!is_integer(m_.type(id))) continue;
    const Interval whole = interval_of(m_.type(id));
    const Interval found = infer(id);
    never_wraps_[id] = whole.contains(found);
    intervals_[id] = never_wraps_[id] ? found : whole;
  }
}

Interval Intervals::infer(Id id) const {
  const Instruction& at = m_[id];
  if (const auto constant = m_.constant(id)) return {value_of(*constant), value_of(*constant)};
  if (at.op == Op::Extent) return {0, m_.buffer(at.ref).large ? kLongestAxis : kSmallSpan};
  if (at.op == Op::Argument || at.op == Op::Result) return infer_marker(id);
  if (!is_pure(at.op) || is_ambient(at.op)) return kUnknown;
  return infer_arithmetic(id);
}

Interval Intervals::infer_marker(Id id) const {
  const Id owner = m_[id].ref;
  if (m_.op(id) == Op::Argument) {
    const std::size_t axis = id - owner - 1;
    if (axis >= m_.rank(owner)) return kUnknown;
    const Wide low = of(m_.operand(owner, 2 * axis)).low;
    return {low, std::max(low, of(m_.operand(owner, (2 * axis) + 1)).high - 1)};
  }
  if (m_.op(owner) != Op::If) return kUnknown;
  const std::size_t k = id - m_.result(owner, 0);
  return hull(of(m_.operand(m_.first_region(owner).end, k)), of(m_.operand(m_[owner].ref, k)));
}

// The IR defines a quotient or remainder by zero as zero, so those intervals must include it.
Interval Intervals::infer_arithmetic(Id id) const {
  const Ids operands = m_.operands(id);
  const Interval a = of(operands.front());
  const Interval b = of(operands.back());
  const bool is_shift = b.low == b.high && 0 <= b.low && b.low < 32;
  const Wide power = is_shift ? Wide{1} << b.low : 0;
  switch (m_.op(id)) {
    case Op::Cast:
      return a;
    case Op::Select:
      return hull(of(operands[1]), b);
    case Op::Neg:
      return {-a.high, -a.low};
    case Op::Abs:
      return {0, std::max(-a.low, a.high)};
    case Op::Add:
      return {a.low + b.low, a.high + b.high};
    case Op::Sub:
      return {a.low - b.high, a.high - b.low};
    case Op::Mul:
      return product(a, b);
    case Op::Min:
      return {std::min(a.low, b.low), std::min(a.high, b.high)};
    case Op::Max:
      return {std::max(a.low, b.low), std::max(a.high, b.high)};
    case Op::Shl:
      return is_shift ? product(a, {power, power}) : kUnknown;
    case Op::Shr:
      return is_shift ? Interval{a.low >> b.low, a.high >> b.low} : kUnknown;
    case Op::And:
      if (a.low < 0 && b.low < 0) return kUnknown;
      return {0, std::min(a.low < 0 ? b.high : a.high, b.low < 0 ? a.high : b.high)};
    case Op::Div:
    case Op::FloorDiv:
      if (b.low > 0 && b.low == b.high && (a.low >= 0 || m_.op(id) == Op::FloorDiv))
        return {floor_quotient(a.low, b.low), floor_quotient(a.high, b.low)};
      return b.low >= 0 ? hull(a, {0, 0}) : kUnknown;
    case Op::Rem:
    case Op::Mod:
      if (b.low < 0 || (a.low < 0 && m_.op(id) == Op::Rem)) return kUnknown;
      return {0, std::max<Wide>(b.high - 1, 0)};
    default:
      return kUnknown;
  }
}

}  // namespace taichi_like::codegen
