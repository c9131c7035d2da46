// Builds the operations on a sparse layout's structure: loops over active cells, activation, and
// lists.
#pragma once

#include <span>

#include "taichi_like/core/layout/sparse_tree.h"
#include "taichi_like/lang/control.h"

namespace taichi_like::detail {

struct SparseNode {
  std::shared_ptr<SparseTree> tree;
  sparse::NodeId id = 0;
  std::shared_ptr<Kernel> deactivation;  // built on first use; under the launch mutex

  // Launches a kernel that runs deactivate_all() on this node.
  void deactivate_all_now();
};

// The node that a field is placed in.
SparseNode node_of(const FieldBinding& field);

// Opens a loop over a node's active cells, which end_loop() closes. A non-empty `origin` is added
// to their indices.
Loop begin_active_cells(KernelBuilder& kernel, const SparseNode& node,
                        const std::vector<std::int64_t>& origin, LoopOptions options);

// The node whose cells hold a dynamic node's lists.
SparseNode holder_of(const SparseNode& lists);
// For position `slot` among the cells of the node's allocated blocks, a vector of whether that cell
// is active, followed by its index.
Value cell_in_slot(KernelBuilder& kernel, const SparseNode& node, const Value& slot);

// Records that a loop's indices start at this origin, for cell_index().
void note_origin(KernelBuilder& kernel, const Loop& loop, std::span<const std::int64_t> origin);
// A node's cells count from zero, so programs must subtract a field's offset themselves. This does
// it for them if `index` is exactly the index of a loop that starts at `origin`, or that index
// divided by `cell`, the number of elements in a cell along the axis. It returns any other index
// unchanged.
Value cell_index(KernelBuilder& kernel, const Value& index, std::int64_t origin, std::int64_t cell);

// Indices count the node's own cells, from zero. A dense cell is active if its parent is.
Value is_active(KernelBuilder& kernel, const SparseNode& node, std::span<const Value> index);
void activate(KernelBuilder& kernel, const SparseNode& node, std::span<const Value> index);
// For a dynamic node, this empties a list; `index` then omits the list's own axis.
void deactivate(KernelBuilder& kernel, const SparseNode& node, std::span<const Value> index);
// Drops the cells of a list from `length` on.
void truncate_list(KernelBuilder& kernel, const SparseNode& node, std::span<const Value> index,
                   const Value& length);
// Emits top-level loops that deactivate every cell at or below a node.
void deactivate_all(KernelBuilder& kernel, const SparseNode& node);

// Stops this kernel's writes from activating the node's cells, as ti.no_activate does.
void forbid_activation(KernelBuilder& kernel, const SparseNode& node);

Value list_length(KernelBuilder& kernel, const SparseNode& node, std::span<const Value> index);
// Adds a cell to a list, calls `fill` with its slot to write it, and returns the slot. On a full
// list it is a fault, and returns the limit.
Value append(KernelBuilder& kernel, const SparseNode& node, std::span<const Value> index,
             const std::function<void(const Value&)>& fill);

}  // namespace taichi_like::detail
