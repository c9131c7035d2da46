#include "codegen/sparse/stencils.h"

#include <algorithm>

#include "codegen/analysis/values.h"

namespace taichi_like::codegen::sparse {

using namespace ir;

namespace {

// An axis on which a stencil may span two blocks of length `side`, and an access's offset from the
// stencil's start.
struct Straddle {
  std::size_t axis;
  std::int64_t side;
  std::int64_t distance;
};

Id choose_corner(Walker& walker, Target corner, std::span<const Straddle> straddles) {
  if (straddles.empty()) return walker.find_block(corner);
  Columns& c = walker.columns();
  const auto [axis, side, distance] = straddles.back();
  straddles = straddles.first(straddles.size() - 1);
  const Id start = corner.index[axis] = c.apply(Op::Sub, corner.index[axis], distance);
  const Id near = choose_corner(walker, corner, straddles);
  if (distance == 0) return near;
  corner.index[axis] = c.apply(Op::Add, start, side);
  const Id stays = c.apply(Op::Lt, c.apply(Op::Mod, start, side), side - distance);
  return c.b.select(stays, near, choose_corner(walker, corner, straddles));
}

}  // namespace

std::vector<std::int64_t> block_sides(const Tree& tree, NodeId node) {
  const Sizes blocks = tree.extents(tree[node].pool);
  std::vector<std::int64_t> sides;
  for (const auto& [axis, extent] : tree.extents(node))
    sides.push_back(extent / (blocks.contains(axis) ? blocks.at(axis) : 1));
  return sides;
}

Stencils::Stencils(const Module& module, const Uses& uses, Id loop) : m_(module), uses_(uses) {
  for (Id id = loop; id < m_[loop].ref; ++id) {
    if (!is_access(m_.op(id)) || !uses.contains(m_[id].ref) ||
        uses.at(m_[id].ref).role != Role::kData)
      continue;
    Offsets offsets;
    const Key key = key_of(id, offsets);
    stencils_[key].insert(offsets);
  }
}

Stencils::Key Stencils::key_of(Id access, Offsets& offsets) const {
  const Use& use = uses_.at(m_[access].ref);
  Values roots;
  for (const Id index : m_.access(access).indices) {
    const Shifted split = peel(m_, index);
    roots.push_back(split.root);
    offsets.push_back(split.offset);
  }
  return {use.tree, (*use.tree)[use.node].pool, use.tree->extents(use.node), roots};
}

Id Stencils::find_block(Walker& walker, Id access, const Target& target) const {
  const Use& use = uses_.at(m_[access].ref);
  if (use.role != Role::kData || !target.known.empty()) return walker.find_block(target);
  Offsets own;
  const std::set<Offsets>& stencil = stencils_.at(key_of(access, own));
  const std::vector<std::int64_t> sides = block_sides(*use.tree, use.node);
  std::vector<Straddle> straddles;
  for (std::size_t axis = 0; axis < own.size(); ++axis) {
    const auto [low, high] =
        std::ranges::minmax(stencil, {}, [&](const Offsets& point) { return point[axis]; });
    const std::int64_t width = high[axis] - low[axis];
    if (0 < width && width <= sides[axis])
      straddles.push_back({axis, sides[axis], own[axis] - low[axis]});
  }
  if (stencil.size() <= std::size_t{1} << straddles.size()) straddles.clear();
  return choose_corner(walker, target, straddles);
}

}  // namespace taichi_like::codegen::sparse
