#include "codegen/analysis/sharing.h"

#include <algorithm>
#include <map>

#include "codegen/analysis/values.h"

namespace taichi_like::codegen {

using namespace ir;

bool is_users_memory(const Buffer& buffer) {
  return !buffer.trusted && buffer.kind != BufferKind::Shared && buffer.kind != BufferKind::Private;
}

Sharing::Sharing(const Module& module, Id loop)
    : m_(module), loop_(loop), footprint_(module, loop) {
  for (std::uint32_t axis = 0; axis < m_.rank(loop); ++axis) {
    if (constant_extent(m_, loop, axis).value_or(2) > 1) long_axes_ |= Axes{1} << axis;
  }
  const std::vector<bool> written = written_buffers(m_, loop);
  for (Id id = loop + 1; id < m_[loop].ref; ++id) influences_.push_back(infer(id, written));
}

Axes Sharing::influences(Id value) const {
  return m_.contains(loop_, value) ? influences_[value - loop_ - 1] : 0;
}

Axes Sharing::influences_on(Id access) const {
  Axes all = influences(m_.access(access).component);
  for (const Id index : m_.access(access).indices) all |= influences(index);
  return all;
}

Axes Sharing::infer(Id id, const std::vector<bool>& written) const {
  constexpr Axes kAll = ~kBinned;
  const auto of_all = [&](Ids values) {
    Axes all = 0;
    for (const Id value : values) all |= influences(value);
    return all;
  };
  const Instruction& at = m_[id];
  if (at.op == Op::Cast && is_integer(at.type) && is_float(m_.type(m_.operand(id, 0))))
    return of_all(m_.operands(id)) | kBinned;
  if (is_pure(at.op)) return of_all(m_.operands(id));
  if (at.op == Op::Argument) {
    const std::size_t k = id - at.ref - 1;
    if (at.ref == loop_) return Axes{1} << k;
    if (k >= m_.rank(at.ref)) return kAll;
    // An inner loop's ranges overlap unless both of its bounds depend on the axis.
    return influences(m_.operand(at.ref, 2 * k)) & influences(m_.operand(at.ref, (2 * k) + 1));
  }
  if (at.op != Op::Result) return kAll;
  const Id owner = at.ref;
  if (m_.op(owner) == Op::Load && !written[m_[owner].ref]) return influences_on(owner) & ~kBinned;
  if (m_.op(owner) != Op::If) return kAll;
  const std::size_t k = id - m_.result(owner, 0);
  return axes_of(m_.operand(owner, 0)) | influences(m_.operand(m_.first_region(owner).end, k)) |
         influences(m_.operand(m_[owner].ref, k));
}

std::vector<std::vector<Sharing::Scalar>> Sharing::written_cells() const {
  std::vector<std::vector<Scalar>> cells;
  for (const auto& [buffer, accesses] : footprint_.accesses()) {
    if (!is_users_memory(m_.buffer(buffer)) || m_.buffer(buffer).may_alias ||
        footprint_.writes(accesses).empty()) {
      continue;
    }
    for (const Values& group : footprint_.disjoint_groups(accesses)) {
      if (footprint_.writes(group).empty() || footprint_.is_owned(group)) continue;
      const auto first_of = [&](Id id) { return m_.integer(m_.access(id).component); };
      const bool are_apart =
          std::ranges::all_of(group, [&](Id id) { return first_of(id).has_value(); });
      std::map<std::int64_t, std::vector<Scalar>> by_component;
      for (const Id id : group) {
        for (std::uint32_t k = 0; k < m_[id].count; ++k)
          by_component[are_apart ? first_of(id).value_or(0) + k : 0].push_back({id, k});
      }
      for (auto& [component, scalars] : by_component) cells.push_back(std::move(scalars));
    }
  }
  return cells;
}

bool Sharing::are_same_cell(Scalar a, Scalar b) const {
  const Access x = m_.access(a.access);
  const Access y = m_.access(b.access);
  const Shifted p = peel(m_, x.component);
  const Shifted q = peel(m_, y.component);
  const auto are_equal = [&](Id i, Id j) { return are_same_value(m_, i, j); };
  return x.buffer == y.buffer && p.root == q.root && p.offset + a.k == q.offset + b.k &&
         std::ranges::equal(x.indices, y.indices, are_equal);
}

}  // namespace taichi_like::codegen
