// Analyses how one top-level loop uses sparse layouts, to decide how it can be lowered.
#pragma once

#include <set>

#include "codegen/analysis/footprint.h"
#include "codegen/sparse/lower_sparse.h"

namespace taichi_like::codegen::sparse {

bool is_deactivation(const ir::Module& module, const Uses& uses, ir::Id id);
// Whether an instruction is a write that would activate an inactive cell.
bool is_activation(const ir::Module& module, const Uses& uses, ir::Id id);

class LoopUsage {
 public:
  LoopUsage(const ir::Module& module, const Uses& uses, ir::Id loop);

  // In a loop over a layout, the kListing load that gives each iteration its cell. Otherwise kNoId.
  ir::Id listing() const { return listing_; }
  // Whether an access is at the index of the iteration's own cell.
  bool is_at_own_cell(ir::Id access) const;
  // Whether each iteration writes the buffer only at its own cell, and so needs no atomics.
  bool owns_writes(ir::BufferId buffer) const;
  bool deactivates() const { return deactivates_; }
  // Whether an iteration may activate or deactivate a cell that the loop has not visited yet.
  bool changes_listing() const;

  // Whether an activation pre-pass can make all these activations without changing the result.
  bool can_activate_first(ir::Ids activations) const;
  // Whether the pre-pass can skip an activation, because the stencil points on both sides of it
  // allocate every block that it could need.
  bool is_between_others(ir::Id activation, ir::Ids activations) const;
  // Whether it is a compare-and-swap whose element an earlier atomic has surely activated.
  bool retries_atomic(ir::Id access) const;

 private:
  bool changes_listing(ir::Id access) const;
  // Whether a load would give the same value if it ran before the loop.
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
  // For each instruction of the loop, the Yield that ends its innermost region.
  ir::Values regions_;
};

}  // namespace taichi_like::codegen::sparse
