// What one top-level loop does to sparse layouts, as far as that decides how it is lowered.
#pragma once

#include <set>

#include "codegen/analysis/footprint.h"
#include "codegen/sparse/lower_sparse.h"

namespace taichi_like::codegen::sparse {

bool is_deactivation(const ir::Module& module, const Uses& uses, ir::Id id);
// Whether an instruction is a write that activates its cell, if that is inactive.
bool is_activation(const ir::Module& module, const Uses& uses, ir::Id id);

class Survey {
 public:
  Survey(const ir::Module& module, const Uses& uses, ir::Id loop);

  // The load of the active cell that each iteration visits; kNoId in any other loop.
  ir::Id listing() const { return listing_; }
  // Whether an access has the index of that cell.
  bool is_at_own_cell(ir::Id access) const;
  // Whether each iteration writes to the buffer only there, and so needs no atomics.
  bool owns_writes(ir::BufferId buffer) const;
  bool deactivates() const { return deactivates_; }
  // Whether an iteration may activate or deactivate a cell that the loop has yet to come to.
  bool changes_listing() const;

  // Whether a loop before this one can make all of these activations, and do nothing else.
  bool can_activate_first(ir::Ids activations) const;
  // Whether the neighbours of an activation in its stencil reach every block that it reaches.
  bool is_between_others(ir::Id activation, ir::Ids activations) const;

 private:
  bool changes_listing(ir::Id access) const;
  bool is_early(ir::Id load) const;
  ir::Id region_of(ir::Id id) const;

  const ir::Module& m_;
  const Uses& uses_;
  ir::Id loop_;
  Footprint footprint_;
  ir::Id listing_ = ir::kNoId;
  bool deactivates_ = false;
  bool writes_array_ = false;
  std::set<const Tree*> changed_;
  ir::Values regions_;  // of each instruction inside, the Yield of the innermost region around it
};

}  // namespace taichi_like::codegen::sparse
