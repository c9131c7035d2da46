#include "codegen/autodiff/index_ranges.h"

#include <algorithm>
#include <array>

#include "codegen/analysis/values.h"
#include "codegen/ir/fold.h"

namespace taichi_like::codegen {
namespace {

using namespace ir;

constexpr Wide kWidestUseful = Wide{1} << 30;

Interval point(Constant value) { return {value_of(value), value_of(value)}; }

Wide floor_quotient(Wide a, Wide b) { return (a / b) - (a % b < 0 ? 1 : 0); }

std::optional<Interval> combine(Op op, Interval a, Interval b) {
  const Interval small = interval_of(Type::I64);
  if (!small.contains(a) || !small.contains(b)) return std::nullopt;
  const auto [low, high] =
      std::minmax({a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high});
  const bool by_positive_point = b.low == b.high && b.low > 0;
  // clang-format off
  switch (op) {
    case Op::Cast: return a;
    case Op::Neg:  return Interval{-a.high, -a.low};
    case Op::Add:  return Interval{a.low + b.low, a.high + b.high};
    case Op::Sub:  return Interval{a.low - b.high, a.high - b.low};
    case Op::Mul:  return Interval{low, high};
    case Op::Min:  return Interval{std::min(a.low, b.low), std::min(a.high, b.high)};
    case Op::Max:  return Interval{std::max(a.low, b.low), std::max(a.high, b.high)};
    default:       break;
  }
  // clang-format on
  if (by_positive_point && (op == Op::FloorDiv || (op == Op::Div && a.low >= 0)))
    return Interval{floor_quotient(a.low, b.low), floor_quotient(a.high, b.low)};
  return std::nullopt;
}

}  // namespace

IndexRanges::Builder::Builder(const Module& module, IndexRanges& ranges)
    : m_(module),
      ranges_(ranges),
      intervals_(module),
      varies_(module.size()),
      terms_(module.size(), -1) {
  // For each buffer, the first top-level statement that may write it.
  Values first_writes(m_.signature.buffers.size(), kNoId);
  for (Id top = 0; top < m_.size(); top = m_.next(top)) {
    for (Id id = top; id < m_.next(top); ++id) {
      if (is_access(m_.op(id)) && m_.op(id) != Op::Load)
        first_writes[m_[id].ref] = std::min(first_writes[m_[id].ref], top);
    }
  }
  for (Id id = 0; id < m_.size(); ++id) {
    if (!is_integer(m_.type(id))) continue;
    const Values inputs = inputs_of(id);
    const auto varies = [&](Id input) { return varies_[input]; };
    const auto is_bounded = [&](Id input) {
      const Interval known = intervals_.of(input);
      return varies_[input] ||
             (is_integer(m_.type(input)) && known.high - known.low < kWidestUseful);
    };
    varies_[id] = is_known_at_launch(id, first_writes) ||
                  (std::ranges::any_of(inputs, varies) && std::ranges::all_of(inputs, is_bounded));
  }
}

// Includes a load at a constant index before any write, such as the counter in `x[step[None], i]`.
bool IndexRanges::Builder::is_known_at_launch(Id id, const Values& first_writes) const {
  if (m_.op(id) == Op::Param || m_.op(id) == Op::Extent) return true;
  if (m_.op(id) != Op::Result || m_.op(m_[id].ref) != Op::Load) return false;
  const Id load = m_[id].ref;
  const auto is_constant = [&](Id operand) { return m_.constant(operand).has_value(); };
  return m_.buffer(m_[load].ref).kind == BufferKind::Field && load < first_writes[m_[load].ref] &&
         std::ranges::all_of(m_.operands(load), is_constant);
}

Values IndexRanges::Builder::inputs_of(Id id) const {
  if (is_pure(m_.op(id))) return {m_.operands(id).begin(), m_.operands(id).end()};
  if (m_.op(id) != Op::Argument && m_.op(id) != Op::Result) return {};
  const Id owner = m_[id].ref;
  if (m_.op(id) == Op::Result) {
    if (m_.op(owner) != Op::If) return {};
    const std::size_t k = id - m_.result(owner, 0);
    return {m_.operand(owner, 0), m_.operand(m_.first_region(owner).end, k),
            m_.operand(m_[owner].ref, k)};
  }
  const std::size_t axis = id - owner - 1;
  if (axis >= m_.rank(owner)) return {};
  return {m_.operand(owner, 2 * axis), m_.operand(owner, (2 * axis) + 1)};
}

// Iterative, because an unrolled kernel may have operand chains of any length.
int IndexRanges::Builder::term_of(Id id) {
  Values pending{id};
  while (!pending.empty()) {
    const Id next = pending.back();
    const Values inputs = varies_[next] ? inputs_of(next) : Values{};
    const auto missing = std::ranges::find_if(inputs, [&](Id input) { return terms_[input] < 0; });
    if (missing != inputs.end()) {
      pending.push_back(*missing);
      continue;
    }
    pending.pop_back();
    if (terms_[next] >= 0) continue;
    const Instruction& at = m_[next];
    Term term{
        varies_[next] ? at.op : Op::Const, at.type, {}, intervals_.of(next), at.ref, m_.axis(next)};
    for (const Id input : inputs) term.operands.push_back(terms_[input]);
    if (term.op == Op::Result && m_.op(at.ref) == Op::If) term.op = Op::Select;
    if (term.op == Op::Result) {
      const Access access = m_.access(at.ref);
      term.ref = access.buffer;
      term.part = *m_.integer(access.component) + (next - m_.result(at.ref, 0));
      for (const Id index : access.indices) term.index.push_back(*m_.integer(index));
    }
    terms_[next] = static_cast<int>(ranges_.terms_.size());
    ranges_.terms_.push_back(std::move(term));
  }
  return terms_[id];
}

IndexRanges::Range IndexRanges::Builder::range_of(Id index) {
  if (!varies_[index]) return {-1, intervals_.of(index)};
  const Shifted shifted = peel(m_, index);
  return {term_of(shifted.root), {shifted.offset, shifted.offset}};
}

Interval IndexRanges::evaluate(const Term& term, const RangeInputs& inputs,
                               const std::vector<Interval>& values) const {
  if (term.op == Op::Const) return term.known;
  if (term.op == Op::Param) return point(Constant::of_bits(term.type, inputs.params[term.ref]));
  if (term.op == Op::Extent)
    return point(Constant::of_int(Type::I64, inputs.extent(term.ref, term.part)));
  if (term.op == Op::Result) {
    const auto bits = inputs.load(term.ref, term.index, term.part);
    return bits ? point(Constant::of_bits(term.type, *bits)) : term.known;
  }
  const Interval a = values[term.operands.front()];
  const Interval b = values[term.operands.back()];
  if (term.op == Op::Argument) return {a.low, std::max(a.low, b.high - 1)};
  if (term.op == Op::Select) {
    const Interval chosen = values[term.operands[1]];
    if (a.low == a.high) return a.low != 0 ? chosen : b;
    return {std::min(chosen.low, b.low), std::max(chosen.high, b.high)};
  }
  if (a.low == a.high && b.low == b.high) {
    const std::array operands{
        Constant::of_int(terms_[term.operands.front()].type, static_cast<std::int64_t>(a.low)),
        Constant::of_int(terms_[term.operands.back()].type, static_cast<std::int64_t>(b.low))};
    return point(fold(term.op, term.type, std::span(operands).first(term.operands.size())));
  }
  const std::optional<Interval> found = combine(term.op, a, b);
  return found && interval_of(term.type).contains(*found) ? *found : term.known;
}

void IndexRanges::evaluate(const RangeInputs& inputs, std::vector<Interval>& values) const {
  values.clear();
  for (const Term& term : terms_) values.push_back(evaluate(term, inputs, values));
}

}  // namespace taichi_like::codegen
