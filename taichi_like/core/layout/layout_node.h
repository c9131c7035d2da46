// The layout tree that both front ends build. Each node divides every cell of its parent into a
// block of cells, and a field has one element in each cell of the node that it is placed in.
//
// The nodes above a field decide what holds its memory: a DenseBlock if all are dense, and else the
// pools of a SparseTree, which each topmost sparse node begins.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "taichi_like/core/layout/sparse_tree.h"

namespace taichi_like::detail {

class DenseBlock;

// The context in which a call makes memory, if it makes any, and the user's "file:line".
struct LayoutSite {
  std::shared_ptr<Context> context;
  std::string origin;
};

// A field that is to be placed.
struct FieldForm {
  ir::Type type = ir::Type::Void;
  Shape element;
  std::vector<std::int64_t> offset;  // its lowest index along each axis; empty for zeros
  std::string name;                  // for messages
};

// A child keeps its parent alive. Safe from any thread.
class LayoutNode : public std::enable_shared_from_this<LayoutNode> {
 public:
  enum class Kind : std::uint8_t { kRoot, kDense, kBitmasked, kPointer, kDynamic };
  using Pointer = std::shared_ptr<LayoutNode>;
  // A node's counterpart in a sparse layout.
  struct Pooled {
    std::shared_ptr<SparseTree> tree;  // null if it has none
    sparse::NodeId id = sparse::kRoot;
  };

  // Use root() and add().
  LayoutNode(Pointer parent, Kind kind, sparse::Sizes sizes)
      : parent_(std::move(parent)), kind_(kind), sizes_(std::move(sizes)) {}

  // One cell, which belongs to no context.
  static Pointer root() {
    return std::make_shared<LayoutNode>(nullptr, Kind::kRoot, sparse::Sizes());
  }
  // A root whose whole tree is one sparse layout, so that even its dense nodes can be looped over.
  static Pointer pooled_root(const LayoutSite& site);

  // A dynamic node has one size, its limit, and grows by at least `chunk` cells. Throws
  // std::invalid_argument for sizes that the kind does not allow.
  Pointer add(Kind kind, const sparse::Sizes& sizes, std::int64_t chunk, const LayoutSite& site);
  // Gives a field an element in each cell. The result allocates it, which must wait until the
  // fields that are to share its memory have been placed. With `is_apart`, none does in a dense
  // layout.
  std::function<std::shared_ptr<Field>()> place(FieldForm form, const LayoutSite& site,
                                                bool is_apart = false);

  const LayoutNode* parent() const { return parent_.get(); }
  // The cells in one cell of the parent, by axis. The highest axis is the fastest in memory.
  const sparse::Sizes& sizes() const { return sizes_; }
  // Each axis that this node or one above it names, with all its cells; the slowest in memory
  // first.
  std::vector<std::pair<std::uint32_t, std::int64_t>> extents() const;

  Pooled pooled() const;
  // Lets go of the sparse layout, so that its memory ends with its last field.
  void release();

 private:
  Pooled begin_sparse_layout(const LayoutSite& site) const;
  std::shared_ptr<DenseBlock> open_block(const LayoutSite& site);

  Pointer parent_;
  Kind kind_;
  sparse::Sizes sizes_;
  mutable std::mutex mutex_;
  Pooled pooled_;
  // A child of the root has memory of its own, so that it can be freed on its own.
  std::weak_ptr<DenseBlock> block_;
};

}  // namespace taichi_like::detail
