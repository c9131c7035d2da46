// The one allocation behind some fields of a dense layout.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "taichi_like/core/layout/layout_node.h"

namespace taichi_like::detail {

// A cell holds its fields, and the blocks of its children, in the order of their first placing.
// Safe from any thread.
class DenseBlock {
 public:
  explicit DenseBlock(LayoutSite site) : site_(std::move(site)) {}

  const std::shared_ptr<Context>& context() const { return site_.context; }
  // Gives the field's number; nothing once the memory is allocated.
  std::optional<std::size_t> place(std::shared_ptr<const LayoutNode> node, FieldForm form);
  // The first call allocates.
  std::shared_ptr<Field> field(std::size_t number);

 private:
  struct Placed {
    std::shared_ptr<const LayoutNode> node;
    FieldForm form;
    std::int64_t start = 0;  // bytes into a cell of the node
  };
  struct Cell {
    std::int64_t bytes = 0;
    std::int64_t alignment = 1;
    std::int64_t start = 0;  // of the node's block, in bytes into a cell of its parent
  };

  Cell measure(const LayoutNode* node, const std::vector<Placed*>& below);
  ir::Buffer layout_of(const Placed& placed) const;

  LayoutSite site_;
  std::vector<Placed> fields_;
  std::map<const LayoutNode*, Cell> cells_;
  std::shared_ptr<runtime::Allocation> memory_;
  std::mutex mutex_;
};

}  // namespace taichi_like::detail
