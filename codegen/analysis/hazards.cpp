#include "codegen/analysis/hazards.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cstdlib>

#include "codegen/analysis/cooperation.h"

namespace taichi_like::codegen {

using namespace ir;

namespace {

constexpr std::size_t kMaxGuards = 16;
constexpr std::size_t kMaxKeys = 4;  // the corners of a tetrahedron

}  // namespace

Hazards::Hazards(const Module& module, Id loop, const Footprint& footprint,
                 const Variance& variance)
    : m_(module), loop_(loop), footprint_(footprint), variance_(variance) {
  for (Id id = loop; id < m_[loop].ref; ++id) {
    if (m_.op(id) == Op::And && m_.type(id) == Type::U1) {
      spacings_[id] = std::max(spacing_under(m_.operand(id, 0)), spacing_under(m_.operand(id, 1)));
    }
    const std::int64_t spacing = m_.op(id) == Op::If ? spacing_under(m_.operand(id, 0)) : 1;
    if (spacing > 1) spaced_.emplace_back(m_.first_region(id), spacing);
  }
  const auto is_known = [&](Id id) { return is_known_beforehand(id); };
  for (Id id = loop + 1; id < m_[loop].ref; ++id) {
    // A loaded value is fixed in an iteration only if the loop does not write its buffer.
    const bool is_entry = m_.op(id) == Op::Result && footprint_.is_fixed_per_iteration(id) &&
                          loads_a_fixed_place(m_, loop, m_[id].ref);
    known_beforehand_.push_back(
        is_entry || (is_pure(m_.op(id)) && std::ranges::all_of(m_.operands(id), is_known)));
  }
  for (const auto& [buffer, accesses] : footprint_.accesses()) {
    for (const Values& group : footprint_.disjoint_groups(accesses))
      study(m_.buffer(buffer), group);
  }
  if (!is_guarded_) guards_.clear();
}

bool Hazards::is_known_beforehand(Id value) const {
  return !m_.contains(loop_, value) || known_beforehand_[value - loop_ - 1];
}

// Records the conflicts among these accesses, while some run-time test can still rule all out.
void Hazards::study(const Buffer& buffer, Ids all) {
  const auto is_atomic = [&](Id id) { return m_.op(id) == Op::Atomic; };
  if (buffer.kind == BufferKind::Private || std::ranges::all_of(all, is_atomic)) return;
  const Values accesses = distinct(all);
  for (const Id write : footprint_.writes(accesses)) {
    for (const Id other : accesses) {
      if (!is_guarded_ && !is_keyed_) return;
      if (other == write || (is_atomic(write) && is_atomic(other))) continue;
      const Meeting meeting = lanes_meet(write, other);
      // Two stores at unrelated indices race with or without lanes.
      const bool both_store = m_.op(write) == Op::Store && m_.op(other) == Op::Store;
      if (meeting == Meeting::Never || (both_store && meeting == Meeting::Maybe)) continue;
      is_keyed_ = is_keyed_ && add_keys(write, other);
      if (!is_guarded_) continue;
      is_guarded_ = guard(write, other);
      if (is_guarded_ && description_) continue;
      description_ =
          fmt::format("{} may {} {} where {} writes it in a neighbouring iteration",
                      describe_briefly(m_.signature, m_[other].location),
                      m_.op(other) == Op::Load ? "read" : "write",
                      buffer.name.empty() ? "a variable" : fmt::format("`{}`", buffer.name),
                      describe_briefly(m_.signature, m_[write].location));
    }
  }
}

// Whether an index comes from a list that the loop does not change.
bool Hazards::is_listed(Id index) const {
  const bool converts = m_.op(index) == Op::Cast && is_integer(m_.type(m_.operand(index, 0)));
  return m_.op(converts ? m_.operand(index, 0) : index) == Op::Result &&
         footprint_.is_fixed_per_iteration(index) && !variance_.is_uniform(index);
}

bool Hazards::add_keys(Id a, Id b) {
  for (std::size_t axis = 0; axis < m_.access(a).indices.size(); ++axis) {
    const Id i = m_.access(a).indices[axis];
    const Id j = m_.access(b).indices[axis];
    if (!is_listed(i) || !is_listed(j)) continue;
    std::set<Id>& keys = keys_[m_[a].ref];
    keys.insert({i, j});
    return keys.size() <= kMaxKeys;
  }
  return false;
}

// The keys must lie in one region, outside any inner loop and ahead of their buffers' accesses.
std::optional<ConflictTest> Hazards::conflict_test() const {
  if (!is_keyed_ || keys_.empty()) return std::nullopt;
  ConflictTest test{.keys = keys_};
  Id last_key = 0;
  Id first_access = kNoId;
  Id last_access = 0;
  for (const auto& [buffer, keys] : keys_) {
    last_key = std::max(last_key, *keys.rbegin());
    first_access = std::min(first_access, footprint_.accesses().at(buffer).front());
    last_access = std::max(last_access, footprint_.accesses().at(buffer).back());
  }
  Range region = m_.first_region(loop_);
  for (test.first = region.begin; test.first <= last_key;) {
    const Id id = test.first;
    if (!is_region(m_.op(id)) || !m_.contains(id, last_key)) {
      test.first = m_.next(id);
      continue;
    }
    if (m_.op(id) != Op::If) return std::nullopt;
    region = last_key < m_.first_region(id).end ? m_.first_region(id) : m_.second_region(id);
    test.first = region.begin;
  }
  // Each key is an index of some access, and all of those follow it in the region, so it is
  // visible.
  if (first_access < test.first || last_access > region.end) return std::nullopt;
  return test;
}

bool Hazards::guard(Id a, Id b) {
  for (std::size_t axis = 0; axis < m_.access(a).indices.size(); ++axis) {
    const Id i = m_.access(a).indices[axis];
    const Id j = m_.access(b).indices[axis];
    if (i == j || !is_known_beforehand(i) || !is_known_beforehand(j) ||
        (m_.constant(i) && m_.constant(j))) {
      continue;
    }
    guards_.emplace(std::min(i, j), std::max(i, j));
    return guards_.size() <= kMaxGuards;
  }
  return false;
}

// Drops accesses that repeat an earlier one, so that unrolled code does not take quadratic time.
Values Hazards::distinct(Ids accesses) const {
  std::set<Values> seen;
  Values kept;
  for (const Id id : accesses) {
    const Access access = m_.access(id);
    Values key(access.indices.begin(), access.indices.end());
    key.insert(key.end(), {access.component, access.count, static_cast<Id>(m_.op(id))});
    if (seen.insert(std::move(key)).second) kept.push_back(id);
  }
  return kept;
}

// A power of two that divides the distance between any two lanes in which a condition holds. It is
// 2 for the `(i + j) % 2 == colour` of a red-black sweep.
std::int64_t Hazards::spacing_under(Id condition) const {
  if (const auto known = spacings_.find(condition); known != spacings_.end()) return known->second;
  if (m_.op(condition) != Op::Eq || !footprint_.is_fixed_per_iteration(condition)) return 1;
  Id residue = m_.operand(condition, 0);
  Id colour = m_.operand(condition, 1);
  if (variance_.is_uniform(residue)) std::swap(residue, colour);
  const bool masks = m_.op(residue) == Op::And;
  if (!variance_.is_uniform(colour) || (!masks && m_.op(residue) != Op::Mod)) return 1;
  const std::int64_t period =
      std::min<std::int64_t>(m_.integer(m_.operand(residue, 1)).value_or(0), kMaxLanes + 1) +
      (masks ? 1 : 0);
  const auto stride = variance_.stride(m_.operand(residue, 0));
  return period > 0 && std::has_single_bit(static_cast<std::uint64_t>(period)) &&
                 stride.value_or(0) % 2 != 0
             ? period
             : 1;
}

// The same spacing, for the lanes that execute both accesses.
std::int64_t Hazards::live_spacing(Id a, Id b) const {
  std::int64_t spacing = 1;
  for (const auto& [side, step] : spaced_) {
    if (side.begin <= std::min(a, b) && std::max(a, b) < side.end)
      spacing = std::max(spacing, step);
  }
  return spacing;
}

// Whether two different lanes can reach one scalar through these accesses.
Hazards::Meeting Hazards::lanes_meet(Id a, Id b) const {
  if (footprint_.are_disjoint(a, b)) return Meeting::Never;
  Meeting meeting = Meeting::Likely;
  for (std::size_t axis = 0; axis < m_.access(a).indices.size(); ++axis) {
    const Shifted i = peel(m_, m_.access(a).indices[axis]);
    const Shifted j = peel(m_, m_.access(b).indices[axis]);
    const bool comparable =
        i.root == j.root && (i.root == kNoId || footprint_.is_fixed_per_iteration(i.root));
    const auto stride = i.root == kNoId ? 0 : variance_.stride(i.root);
    if (!comparable || !stride) {
      meeting = Meeting::Maybe;
      continue;
    }
    const std::int64_t gap = i.offset - j.offset;
    const bool apart = *stride == 0 ? gap != 0
                                    : gap == 0 || gap % (*stride * live_spacing(a, b)) != 0 ||
                                          std::abs(gap / *stride) >= kMaxLanes;
    if (apart) return Meeting::Never;
  }
  return meeting;
}

bool is_order_independent(const Module& m, Id loop, const Uses& uses) {
  if (has_op(m, loop, Op::Report) || is_cooperative(m, loop)) return false;
  const Footprint footprint(m, loop);
  for (const auto& [buffer, accesses] : footprint.accesses()) {
    if (m.buffer(buffer).may_alias && !footprint.writes(accesses).empty()) return false;
    for (const Values& group : footprint.disjoint_groups(accesses)) {
      if (!footprint.writes(group).empty() && !only_accumulate(m, group, uses) &&
          !footprint.is_owned(group)) {
        return false;
      }
    }
  }
  return true;
}

}  // namespace taichi_like::codegen
