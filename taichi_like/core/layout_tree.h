// Nested dense blocks with fields placed in their cells, and the one allocation that holds them.
#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "taichi_like/core/field.h"

namespace taichi_like::detail {

// A cell holds its node's children in the order in which they were added. Safe from any thread.
class LayoutTree {
 public:
  using Node = std::uint32_t;
  static constexpr Node kRoot = 0;

  // `origin` is the user's "file:line".
  LayoutTree(std::shared_ptr<Context> context, std::string origin);

  // Adds a block with `sizes[k]` cells along `axes[k]` to each cell of `parent`. Its highest axis
  // is the fastest. Throws std::invalid_argument for a repeated axis or a size below 1.
  Node add_dense(Node parent, const std::vector<std::uint32_t>& axes,
                 const std::vector<std::int64_t>& sizes);
  // Adds one element to each cell. The field has the axes that the nodes above it name, and
  // `offset`, unless it is empty, is its lowest index along each.
  Node place(Node parent, ir::Type type, Shape element, std::vector<std::int64_t> offset);

  // The field of a node that `place` gave. The first call allocates, and ends all adding.
  std::shared_ptr<Field> field(Node placed);
  bool is_allocated() const;

 private:
  struct Entry {
    Node parent = kRoot;
    std::vector<std::pair<std::uint32_t, std::int64_t>> sizes;  // by rising axis
    ir::Type type = ir::Type::Void;                             // Void unless it is a field
    Shape element;
    std::vector<std::int64_t> offset;
    std::int64_t cell_bytes = 0;
    std::int64_t start = 0;  // bytes into the parent's cell
  };

  Node add(Entry entry);
  void measure();
  ir::Buffer layout_of(Node placed) const;

  std::shared_ptr<Context> context_;
  std::string origin_;
  std::vector<Entry> entries_{1};
  std::shared_ptr<runtime::Allocation> memory_;
  mutable std::mutex mutex_;
};

}  // namespace taichi_like::detail
