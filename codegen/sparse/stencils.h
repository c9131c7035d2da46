// A loop's accesses to one pool that lie at constant distances from each other. Those of a small
// stencil fall into two blocks along each axis at most, so 8 lookups serve all 27 of a 3 x 3 x 3.
#pragma once

#include <map>
#include <set>
#include <tuple>
#include <vector>

#include "codegen/sparse/walker.h"

namespace taichi_like::codegen::sparse {

class Stencils {
 public:
  Stencils(const ir::Module& module, const Uses& uses, ir::Id loop);

  // The block of an access, as it is. Nothing in the loop may change the pointers on the way.
  ir::Id find_block(Walker& walker, ir::Id access, const Target& target) const;

 private:
  using Offsets = std::vector<std::int64_t>;
  using Key = std::tuple<const Tree*, NodeId, Sizes, ir::Values>;

  Key key_of(ir::Id access, Offsets& offsets) const;

  const ir::Module& m_;
  const Uses& uses_;
  std::map<Key, std::set<Offsets>> stencils_;
};

// The cells of a node that one block of its pool has along each axis.
std::vector<std::int64_t> block_sides(const Tree& tree, NodeId node);

}  // namespace taichi_like::codegen::sparse
