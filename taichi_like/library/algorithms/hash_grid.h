// Radius queries among points. Points are sorted by the slot of their cell. A row of cells along
// the first axis has consecutive slots, from a place that is a hash of the other axes. So a query
// reads one run of points for each row, and space has no bounds.
#pragma once

#include "taichi_like/library/library.h"

namespace taichi_like::detail::library {

// Throws BadArgument unless a grid can have cells of this size.
void require_cell_size(double cell_size);

class HashGrid {
 public:
  static constexpr std::int64_t kMostPoints = 1 << 29;

  HashGrid(std::shared_ptr<Library> library, const Allocate& allocate, std::int64_t capacity,
           double cell_size, int dim, Type real);

  // Indexes a copy of the points, and forgets the earlier ones. The first is numbered
  // `first_index`.
  void build(const Items& points, std::int64_t first_index) const;

  // In a kernel: opens a loop over the points within a distance of a position.
  Nest query(const Expr& position, const Expr& distance) const;
  // In a kernel: the index of the k-th point in cell order.
  Expr point_id(const Expr& k) const;

  Library& library() const { return *library_; }
  Type real() const;

 private:
  std::shared_ptr<Library> library_;
  double cell_size_;
  int bits_;                       // of a slot's number
  std::shared_ptr<Field> starts_;  // of each slot's points, and their number
  std::shared_ptr<Field> ids_;
  std::shared_ptr<Field> points_;
};

}  // namespace taichi_like::detail::library
