#include "codegen/analysis/footprint.h"

#include <algorithm>
#include <cstdlib>
#include <iterator>

#include "codegen/analysis/values.h"
#include "codegen/ir/bounds.h"

namespace taichi_like::codegen {

using namespace ir;

Footprint::Footprint(const Module& module, Id loop)
    : m_(module), loop_(loop), written_(written_buffers(module, loop)) {
  for (Id id = loop + 1; id < m_[loop].ref; ++id) {
    if (is_access(m_.op(id))) accesses_[m_[id].ref].push_back(id);
  }
  for (Id id = loop + 1; id <= m_[loop].ref; ++id) trends_.push_back(infer(id));
}

Values Footprint::writes(Ids accesses) const {
  Values found;
  std::ranges::copy_if(accesses, std::back_inserter(found),
                       [&](Id id) { return m_.op(id) != Op::Load; });
  return found;
}

Footprint::Trend Footprint::trend(Id id) const {
  return m_.contains(loop_, id) ? trends_[id - loop_ - 1] : Trend{};
}

Footprint::Kind Footprint::worst_of(Ids ids) const {
  Kind worst = Kind::Invariant;
  for (const Id id : ids) worst = std::max(worst, trend(id).kind);
  return worst;
}

Footprint::Trend Footprint::infer(Id id) const {
  const Instruction& at = m_[id];
  if (at.op == Op::Argument && at.ref == loop_) return {Kind::Linear, id - loop_ - 1, 1};
  if (at.op == Op::Result && m_.op(at.ref) == Op::Load) {
    const BufferId buffer = m_[at.ref].ref;
    const bool constant = !written_[buffer] && !m_.buffer(buffer).may_alias;
    return {constant ? std::max(Kind::FixedPerIteration, worst_of(m_.operands(at.ref)))
                     : Kind::Changing};
  }
  if (!is_pure(at.op)) return {Kind::Changing};
  const Kind worst = worst_of(m_.operands(id));
  return worst == Kind::Linear ? infer_linear(id) : Trend{worst};
}

Footprint::Trend Footprint::infer_linear(Id id) const {
  constexpr std::int64_t kMaxScale = 1 << 10;  // so that no realistic index overflows and repeats
  const Ids operands = m_.operands(id);
  const Trend a = trend(operands.front());
  const Trend b = trend(operands.back());
  if (!is_integer(m_.type(id)) || bit_width(m_.type(id)) < 32) return {Kind::FixedPerIteration};
  const Op op = m_.op(id);
  const std::int64_t factor = m_.integer(operands.back()).value_or(0);
  if (op == Op::Cast && bit_width(m_.type(id)) >= bit_width(m_.type(operands.front()))) return a;
  if ((op == Op::Add || op == Op::Sub) && b.kind == Kind::Invariant) return a;
  if (op == Op::Add && a.kind == Kind::Invariant) return b;
  if (op == Op::Neg || (op == Op::Sub && a.kind == Kind::Invariant)) {
    return {Kind::Linear, b.axis, -b.scale};
  }
  if (op == Op::Mul && factor != 0 && -kMaxScale <= factor && factor <= kMaxScale &&
      std::abs(a.scale * factor) <= kMaxScale) {
    return {Kind::Linear, a.axis, a.scale * factor};
  }
  return {Kind::FixedPerIteration};
}

// Whether a value determines the induction variable of one axis.
bool Footprint::determines_index(Id value, std::uint32_t loop_axis) const {
  if (trend(value).kind == Kind::Linear) return trend(value).axis == loop_axis;
  const auto digits = as_two_digits(m_, value);
  return digits &&
         (determines_index(digits->high, loop_axis) || determines_index(digits->low, loop_axis));
}

// Whether iterations that differ on `loop_axis` always differ in their index on `buffer_axis`.
bool Footprint::separates(Ids accesses, std::size_t buffer_axis, std::uint32_t loop_axis) const {
  const auto index = [&](Id access) { return peel(m_, m_.access(access).indices[buffer_axis]); };
  const Shifted first = index(accesses.front());
  if (first.root == kNoId) return false;
  const Trend root = trend(first.root);
  if (!determines_index(first.root, loop_axis)) return false;
  std::int64_t lowest = first.offset;
  std::int64_t highest = first.offset;
  for (const Id access : accesses) {
    const Shifted other = index(access);
    if (other.root != first.root) return false;
    lowest = std::min(lowest, other.offset);
    highest = std::max(highest, other.offset);
  }
  return highest == lowest || highest - lowest < std::abs(root.scale);
}

bool Footprint::is_owned(Ids accesses) const {
  for (std::uint32_t axis = 0; axis < m_.rank(loop_); ++axis) {
    if (!is_owned_along(accesses, axis)) return false;
  }
  return !m_.buffer(m_[accesses.front()].ref).may_alias;
}

bool Footprint::is_owned_along(Ids accesses, std::uint32_t axis) const {
  const Buffer& buffer = m_.buffer(m_[accesses.front()].ref);
  bool separated = constant_extent(m_, loop_, axis).value_or(2) <= 1;
  for (std::size_t k = 0; k < buffer.rank; ++k) separated |= separates(accesses, k, axis);
  return separated && !buffer.may_alias;
}

bool Footprint::are_disjoint(Id a, Id b) const {
  return are_apart(m_, a, b, [&](Id root) { return is_invariant(root); });
}

std::vector<Values> Footprint::disjoint_groups(Ids accesses) const {
  const auto index = [&](Id id, std::size_t axis) { return peel(m_, m_.access(id).indices[axis]); };
  std::vector<std::size_t> telling_axes;
  for (std::size_t axis = 0; axis < m_.access(accesses.front()).indices.size(); ++axis) {
    const Id root = index(accesses.front(), axis).root;
    const auto shares_root = [&](Id id) { return index(id, axis).root == root; };
    if ((root == kNoId || is_invariant(root)) && std::ranges::all_of(accesses, shares_root)) {
      telling_axes.push_back(axis);
    }
  }
  std::map<std::vector<std::int64_t>, std::size_t> numbers;
  std::vector<Values> groups;
  for (const Id id : accesses) {
    std::vector<std::int64_t> offsets(telling_axes.size());
    std::ranges::transform(telling_axes, offsets.begin(),
                           [&](std::size_t axis) { return index(id, axis).offset; });
    const auto [entry, is_new] = numbers.try_emplace(std::move(offsets), groups.size());
    if (is_new) groups.emplace_back();
    groups[entry->second].push_back(id);
  }
  return groups;
}

bool is_always_valid(const Module& m, Id loop, const Access& access) {
  const Buffer& buffer = m.buffer(access.buffer);
  const auto is_in_range = [&](std::size_t axis) {
    const Id index = access.indices[axis];
    if (m.op(index) != Op::Const && (m.op(index) != Op::Argument || m[index].ref != loop))
      return false;
    if (buffer.kind == BufferKind::Field) {
      return (buffer.origin.empty() || buffer.origin[axis] == 0) &&
             upper_bound(m, index).value_or(buffer.shape[axis]) < buffer.shape[axis];
    }
    if (buffer.short_row != 0 && axis + 1 == buffer.rank)
      return upper_bound(m, index).value_or(buffer.short_row) < buffer.short_row;
    if (m.op(index) == Op::Const) return false;
    const Ids bounds = m.operands(loop).subspan(std::size_t{2} * (index - loop - 1));
    const Instruction& end = m[bounds[1]];
    return m.integer(bounds[0]) >= 0 && end.op == Op::Extent && end.ref == access.buffer &&
           m.axis(bounds[1]) == axis;
  };
  for (std::size_t axis = 0; axis < access.indices.size(); ++axis) {
    if (!is_in_range(axis)) return false;
  }
  return true;
}

bool loads_a_fixed_place(const Module& m, Id loop, Id id) {
  const auto is_constant = [&](Id operand) { return m.constant(operand).has_value(); };
  return m.op(id) == Op::Load && std::ranges::all_of(m.operands(id), is_constant) &&
         is_always_valid(m, loop, m.access(id));
}

}  // namespace taichi_like::codegen
