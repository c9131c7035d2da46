// Reads and sets the activity of one sparse node from the host, a run of cells at a time.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <span>

#include "taichi_like/lang/sparse.h"

namespace taichi_like::detail {

// Cells travel as rows: a state, and then an index from zero. The state of a pointer's or a
// bitmasked cell is whether it is active. A dynamic node has a row for each list, with its length.
class ActiveCells {
 public:
  explicit ActiveCells(SparseNode node);

  std::size_t row_size() const;
  // The rows that `read` can give now. All active cells are among them, in the order of a loop.
  std::int64_t slots() const;
  void read(std::int64_t first_slot, std::span<std::int32_t> rows);
  // Not for lists, which writes extend. On the CPU, loops then come to new blocks in this order.
  void activate(std::span<const std::int32_t> rows);
  // Deactivates each cell, or cuts each list down to its state.
  void deactivate(std::span<const std::int32_t> rows);

 private:
  enum class Action : std::uint8_t { kRead, kActivate, kDeactivate };

  bool is_list() const { return node_.tree->layout().is_list(node_.id); }
  SparseNode listed() const { return is_list() ? holder_of(node_) : node_; }
  void run(Action action, std::int64_t first_slot, std::span<const std::int32_t> rows);
  std::shared_ptr<Kernel> build(Action action) const;

  SparseNode node_;
  std::array<std::shared_ptr<Kernel>, 3> kernels_;  // built on first use; under the launch mutex
};

}  // namespace taichi_like::detail
