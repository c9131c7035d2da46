// Code that goes between the indices of a sparse layout and the numbers of its cells.
#pragma once

#include <map>
#include <set>

#include "codegen/sparse/columns.h"

namespace taichi_like::codegen::sparse {

// The number of each node's cell on one way down from the root.
using Cells = std::map<NodeId, ir::Id>;

// A cell of a node, by its zero-based index.
struct Target {
  NodeId node;
  ir::Values index;
  Cells known;                // cells on the way to it that are known, and active
  ir::Id inside = ir::kNoId;  // whether the index is in range; a write needs it
};

class Walker {
 public:
  Walker(ir::Builder& builder, const Tree& tree, Needs& needs) : c_(builder, tree, needs) {}

  Columns& columns() { return c_; }
  // Writes leave this node as it is.
  void make_inert(NodeId node) { inert_.insert(node); }

  // An inactive cell lies in a block of zeros.
  ir::Id find(const Target& target);
  ir::Id is_active(const Target& target);
  // Activates the pointers on the way, and gives the block of the last.
  ir::Id take_blocks(const Target& target, Counter shortage);
  // The cell to write, given its block if the way has an unknown pointer. Activates all but
  // pointers, and sets `allowed` to whether inert nodes let the write happen.
  ir::Id open(const Target& target, ir::Id block, ir::Id& allowed);
  // The block of the last pointer on the way, as it is.
  ir::Id find_block(const Target& target);
  // The pointers on the way that a write may have to activate.
  std::vector<NodeId> pointers_to_take(const Target& target) const;

  void deactivate(const Target& target);
  // These take the cell that holds a list.
  ir::Id length(NodeId chunks, ir::Id cell);
  ir::Id claim_slot(NodeId chunks, ir::Id cell);
  // Leaves a shorter list as it is.
  void truncate_list(NodeId chunks, ir::Id cell, ir::Id kept);
  // The pools that have dead blocks.
  const std::set<NodeId>& dropped() const { return dropped_; }

  // Top-level loops that remember which cells of a node are active, for a loop that changes that.
  void freeze(NodeId node);
  // Cell `cell` of the node within the k-th used block of its pool, and whether it is active now,
  // or else was when the node was frozen.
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
