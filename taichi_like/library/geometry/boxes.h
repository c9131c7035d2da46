// A BVH of axis-aligned boxes in two or three dimensions, for overlap queries.
#pragma once

#include "taichi_like/library/geometry/tree.h"

namespace taichi_like::detail::library {

class BoxTree {
 public:
  // A box whose lower corner exceeds its upper one is empty. A NaN fails the launch.
  BoxTree(const std::shared_ptr<Library>& library, const Allocate& allocate, const Items& lower,
          const Items& upper);

  // These take lists like the constructor's.
  void refit(const Items& lower, const Items& upper) const;
  void rebuild(const Items& lower, const Items& upper) const;

  // In a kernel: opens a loop over the indices of the boxes that overlap or touch this one. The
  // first box is numbered `first_index`.
  Nest query(const Expr& lower, const Expr& upper, int first_index) const;

  Library& library() const { return tree_.library(); }
  Type real() const { return tree_.real(); }

 private:
  Tree tree_;
  Shape corner_;
  std::shared_ptr<Field> boxes_;  // in the tree's order, and in three dimensions
};

}  // namespace taichi_like::detail::library
