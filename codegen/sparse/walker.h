// Emits the IR that walks a sparse tree: from an index to a cell's number, and back. It also
// activates and deactivates cells.
#pragma once

#include <map>
#include <set>

#include "codegen/sparse/columns.h"

namespace taichi_like::codegen::sparse {

// The cell number at each node of one path from the root.
using Cells = std::map<NodeId, ir::Id>;

// A cell of a node, given by its zero-based index.
struct Target {
  NodeId node;
  ir::Values index;
  Cells known;                // cells on its path that are already known to be active
  ir::Id inside = ir::kNoId;  // whether the index is in range; required for a write
};

class Walker {
 public:
  Walker(ir::Builder& builder, const Tree& tree, Needs& needs) : c_(builder, tree, needs) {}

  Columns& columns() { return c_; }
  // Makes writes leave this node's inactive cells inactive, as ti.no_activate does.
  void make_inert(NodeId node) { inert_.insert(node); }

  // The number of the target's cell. Under an inactive pointer, it lies in the zero block.
  ir::Id find(const Target& target);
  ir::Id is_active(const Target& target);
  // Allocates any missing blocks on the target's path, and returns the lowest one.
  ir::Id take_blocks(const Target& target, Counter shortage);
  // Activates the bitmasked cells and list slots on the path, and returns the cell to write.
  // `block` is the result of take_blocks(), or kNoId if that was not needed. Sets `allowed` to
  // whether every inert node on the path is active.
  ir::Id open(const Target& target, ir::Id block, ir::Id& allowed);
  // The lowest block on the target's path, without allocating.
  ir::Id find_block(const Target& target);
  // The pointer nodes on the path at which a write may have to allocate.
  std::vector<NodeId> pointers_to_take(const Target& target) const;

  void deactivate(const Target& target);
  // List operations. `chunks` is the list's pointer node, and `cell` the parent cell that owns it.
  ir::Id length(NodeId chunks, ir::Id cell);
  ir::Id claim_slot(NodeId chunks, ir::Id cell);
  // Shortens a list to `kept` elements. Does nothing to one that is no longer than that.
  void truncate_list(NodeId chunks, ir::Id cell, ir::Id kept);
  // The pools in which the emitted code may leave dead blocks.
  const std::set<NodeId>& dropped() const { return dropped_; }

  // Emits top-level loops that snapshot which of a node's cells are active.
  void freeze(NodeId node);
  // The inverse of find(): the index of cell number `cell` in the k-th used block of the node's
  // pool. Sets `is_active` from the snapshot if `is_frozen`, and otherwise from the current state.
  Target list(NodeId node, ir::Id k, ir::Id cell, bool is_frozen, ir::Id& is_active);

 private:
  ir::Id local(const Target& target, NodeId level);
  ir::Id entry(const Target& target, NodeId level, ir::Id parent_cell);
  ir::Id descend(const Target& target, NodeId last);
  ir::Id take(const Target& target, NodeId pointer, ir::Id parent_cell, Counter shortage);
  ir::Id is_open(const Target& target, NodeId level, ir::Id parent_cell);
  ir::Id has_bit(NodeId bitmasked, ir::Id cell, std::int64_t bit);
  void mark(NodeId bitmasked, ir::Id cell, bool is_active);
  void clear_below(NodeId node, ir::Id cell);

  Columns c_;
  std::set<NodeId> inert_;
  std::set<NodeId> dropped_;
};

}  // namespace taichi_like::codegen::sparse
