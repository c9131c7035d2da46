// Shares block lookups among a loop's accesses whose indices differ by constants. A small stencil
// spans at most two blocks along each axis, so 8 lookups serve all 27 points of a 3 x 3 x 3 one.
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

  // Looks up an access's block, without allocating. The loop must not change the pointers on its
  // path.
  ir::Id find_block(Walker& walker, ir::Id access, const Target& target) const;

 private:
  using Offsets = std::vector<std::int64_t>;
  using Key = std::tuple<const Tree*, NodeId, Sizes, ir::Values>;

  Key key_of(ir::Id access, Offsets& offsets) const;

  const ir::Module& m_;
  const Uses& uses_;
  std::map<Key, std::set<Offsets>> stencils_;
};

// The size of one block of a node's pool along each axis, in that node's cells.
std::vector<std::int64_t> block_sides(const Tree& tree, NodeId node);

}  // namespace taichi_like::codegen::sparse
