#include "codegen/sparse/loop_usage.h"
#include "codegen/ir/atomics.h"

#include <algorithm>
#include <utility>

#include "codegen/analysis/cooperation.h"
#include "codegen/analysis/values.h"
#include "codegen/sparse/activation_prepass.h"
#include "codegen/sparse/stencils.h"

namespace taichi_like::codegen::sparse {

using namespace ir;

bool is_deactivation(const Module& m, const Uses& uses, Id id) {
  if (m.op(id) != Op::Store || !uses.contains(m[id].ref)) return false;
  const Role role = uses.at(m[id].ref).role;
  return role == Role::kLength ||
         (role == Role::kActivity && m.integer(m.access(id).values.front()) == 0);
}

bool is_activation(const Module& m, const Uses& uses, Id id) {
  const bool writes = m.op(id) == Op::Store || m.op(id) == Op::Atomic;
  return writes && uses.contains(m[id].ref) && !is_deactivation(m, uses, id);
}

LoopUsage::LoopUsage(const Module& module, const Uses& uses, Id loop)
    : m_(module),
      uses_(uses),
      loop_(loop),
      footprint_(module, loop),
      regions_(module[loop].ref - loop) {
  Values open{m_[loop].ref};
  for (Id id = m_[loop].ref - 1; id > loop; --id) {
    const Instruction& at = m_[id];
    // Leaves the sibling region.
    if (at.op == Op::Yield && m_[open.back()].ref == at.ref) open.pop_back();
    if (at.op == Op::Yield) open.push_back(id);
    if (is_region(at.op)) open.pop_back();
    regions_[id - loop] = open.back();
    if (!is_access(at.op)) continue;
    const auto use = uses.find(at.ref);
    if (use != uses.end() && use->second.role == Role::kListing) listing_ = id;
    if (at.op == Op::Load) continue;
    if (use != uses.end()) changed_.insert(use->second.tree);
    deactivates_ |= is_deactivation(m_, uses, id);
    writes_array_ |= m_.buffer(at.ref).kind == BufferKind::Array;
  }
}

Id LoopUsage::region_of(Id id) const { return regions_[id - loop_]; }

bool LoopUsage::is_at_own_cell(Id access) const {
  if (listing_ == kNoId) return false;
  const Ids indices = m_.access(access).indices;
  const std::vector<std::int64_t>& origin = m_.buffer(m_[access].ref).origin;
  if (indices.size() + 1 != m_.buffer(m_[listing_].ref).components ||
      indices.size() + 1 != m_[listing_].count)
    return false;
  for (std::size_t axis = 0; axis < indices.size(); ++axis) {
    const Shifted index = peel(m_, indices[axis]);
    if (index.root != m_.result(listing_, axis + 1) ||
        index.offset != (origin.empty() ? 0 : origin[axis]))
      return false;
  }
  return true;
}

bool LoopUsage::owns_writes(BufferId buffer) const {
  const Values writes = footprint_.writes(footprint_.accesses().at(buffer));
  // An array might alias another argument.
  return m_.buffer(buffer).kind == BufferKind::Field &&
         std::ranges::all_of(writes, [&](Id id) { return is_at_own_cell(id); });
}

bool LoopUsage::is_early(Id load) const {
  const BufferId buffer = m_[load].ref;
  if (m_.buffer(buffer).kind == BufferKind::Array && writes_array_) return false;
  if (const auto use = uses_.find(buffer); use != uses_.end() && use->second.role != Role::kData) {
    return load == listing_ || !changed_.contains(use->second.tree);
  }
  const Values& accesses = footprint_.accesses().at(buffer);
  const Values writes = footprint_.writes(accesses);
  if (writes.empty()) return true;
  for (Id id = loop_ + 1; id < load; ++id) {
    if (is_loop(m_.op(id)) && m_.contains(id, load) && m_.contains(id, writes.front()))
      return false;
  }
  const auto is_own = [&](Id id) { return is_at_own_cell(id); };
  return load < writes.front() &&
         (footprint_.is_owned(accesses) || std::ranges::all_of(accesses, is_own));
}

bool LoopUsage::changes_listing(Id access) const {
  if (m_.op(access) == Op::Load || !uses_.contains(m_[access].ref)) return false;
  const Use& visited = uses_.at(m_[listing_].ref);
  const Use& written = uses_.at(m_[access].ref);
  const Tree& tree = *visited.tree;
  if (written.tree != &tree ||
      (is_at_own_cell(access) && tree.extents(written.node) == tree.extents(visited.node)))
    return false;
  if (is_deactivation(m_, uses_, access)) return tree.is_within(visited.node, written.node);
  // A pointer's new blocks are appended after those that the loop visits, so they need no snapshot.
  return std::ranges::any_of(tree.path(visited.node), [&](NodeId level) {
    return (tree[level].kind == Kind::kBitmasked || tree[level].limit != 0) &&
           tree.is_within(written.node, level);
  });
}

bool LoopUsage::changes_listing() const {
  return listing_ != kNoId && std::ranges::any_of(footprint_.accesses(), [&](const auto& entry) {
           return std::ranges::any_of(entry.second, [&](Id id) { return changes_listing(id); });
         });
}

bool LoopUsage::can_activate_first(Ids activations) const {
  if (deactivates_ || has_op(m_, loop_, Op::Function) || is_cooperative(m_, loop_) ||
      may_fail(m_, loop_))
    return false;
  for (Id id = loop_ + 1; id < m_[loop_].ref; ++id) {
    const Instruction& at = m_[id];
    if (!is_access(at.op) || !uses_.contains(at.ref)) continue;
    // A test of activity would observe the pre-pass.
    const Use& use = uses_.at(at.ref);
    if (at.op == Op::Load && use.role == Role::kActivity && changed_.contains(use.tree))
      return false;
  }
  const ActivationPrepass prepass(m_, loop_, [&](Id load) { return is_early(load); });
  return std::ranges::all_of(activations, [&](Id id) { return prepass.covers(id); });
}

bool LoopUsage::is_between_others(Id activation, Ids activations) const {
  const Use& use = uses_.at(m_[activation].ref);
  if (use.role != Role::kData || use.tree->is_list((*use.tree)[use.node].parent)) return false;
  const Ids own = m_.access(activation).indices;
  const std::vector<std::int64_t> sides = block_sides(*use.tree, use.node);
  for (std::size_t axis = 0; axis < own.size(); ++axis) {
    const Shifted here = peel(m_, own[axis]);
    std::int64_t lowest = here.offset;
    std::int64_t highest = here.offset;
    for (const Id other : activations) {
      if (m_[other].ref != m_[activation].ref || region_of(other) != region_of(activation))
        continue;
      Values indices(m_.access(other).indices.begin(), m_.access(other).indices.end());
      const Shifted there = peel(m_, std::exchange(indices[axis], own[axis]));
      if (there.root != here.root || !std::ranges::equal(indices, own)) continue;
      lowest = std::min(lowest, there.offset);
      highest = std::max(highest, there.offset);
    }
    if (lowest < here.offset && here.offset < highest && highest - lowest <= sides[axis])
      return true;
  }
  return false;
}

bool LoopUsage::retries_atomic(Id access) const {
  if (deactivates_ || !is_swap(m_[access])) return false;
  for (Id id = loop_ + 1; id < access; ++id) {
    if (m_.op(id) == Op::Atomic && m_[id].ref == m_[access].ref && access < region_of(id) &&
        std::ranges::equal(m_.access(id).indices, m_.access(access).indices))
      return true;
  }
  return false;
}

}  // namespace taichi_like::codegen::sparse
