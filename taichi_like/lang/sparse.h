// What kernels do with sparse layouts besides reading and writing their fields.
#pragma once

#include <span>

#include "taichi_like/core/sparse_tree.h"
#include "taichi_like/lang/control.h"

namespace taichi_like::detail {

struct SparseNode {
  std::shared_ptr<SparseTree> tree;
  sparse::NodeId id = 0;
  std::shared_ptr<Kernel> deactivation;  // built on first use; under the launch mutex

  // Launches a kernel that does deactivate_all.
  void deactivate_all_now();
};

// The node in whose cells a field lies.
SparseNode node_of(const FieldBinding& field);

// Visits the active cells of a node; `origin`, unless it is empty, is added to their indices.
// end_loop closes it.
Loop begin_active_cells(KernelBuilder& kernel, const SparseNode& node,
                        const std::vector<std::int64_t>& origin, LoopOptions options);

// The node whose cells hold a dynamic node's lists.
SparseNode holder_of(const SparseNode& lists);
// The activity, and then the index, of the `slot`-th cell that a loop over the node looks at.
Value cell_in_slot(KernelBuilder& kernel, const SparseNode& node, const Value& slot);

// Notes that a loop's indices are those of a field with this origin.
void note_origin(KernelBuilder& kernel, const Loop& loop, std::span<const std::int64_t> origin);
// A node's cells count from zero, and programs subtract a field's offset themselves. But where
// `index` is the very index of a loop from `origin`, or that divided by the `cell` elements that
// each cell holds along the axis, this does it for them. It gives any other index as it is.
Value cell_index(KernelBuilder& kernel, const Value& index, std::int64_t origin, std::int64_t cell);

// An index counts from zero, in the node's own cells. A dense cell is as active as its parent.
Value is_active(KernelBuilder& kernel, const SparseNode& node, std::span<const Value> index);
void activate(KernelBuilder& kernel, const SparseNode& node, std::span<const Value> index);
// For a dynamic node, this empties a list, whose index has no entry for the list's own axis.
void deactivate(KernelBuilder& kernel, const SparseNode& node, std::span<const Value> index);
// Drops the cells of a list from `length` on.
void truncate_list(KernelBuilder& kernel, const SparseNode& node, std::span<const Value> index,
                   const Value& length);
// Top-level loops that deactivate every cell at or below a node.
void deactivate_all(KernelBuilder& kernel, const SparseNode& node);

// Has no write in this kernel activate the node.
void forbid_activation(KernelBuilder& kernel, const SparseNode& node);

Value list_length(KernelBuilder& kernel, const SparseNode& node, std::span<const Value> index);
// Adds a cell to a list, has `fill` write it, and gives its slot. A full list gives its length.
Value append(KernelBuilder& kernel, const SparseNode& node, std::span<const Value> index,
             const std::function<void(const Value&)>& fill);

}  // namespace taichi_like::detail
