// The hierarchy under meshes and boxes: a linear BVH, collapsed to four children for each node.
//
// Items are sorted along a Morton curve, and a leaf is a run of up to four. Nodes are numbered in
// post-order, so those of a subtree are consecutive. A refit therefore needs no atomics, and no
// pass for each level.
#pragma once

#include <optional>

#include "taichi_like/library/library.h"

namespace taichi_like::detail::library {

// The largest coordinate. A fourth power of a length must not overflow.
inline double coordinate_limit(Type real) { return real == Type::F64 ? 1e75 : 1e9; }

// A summary of items is a vector: their box's lower and upper corners, and perhaps their moments.
inline constexpr int kBoxSize = 6;
// The moments: the sums of the vector areas, of weights times centres, and of the weights.
inline constexpr int kMomentsSize = 7;

// A node's four children, as a kernel sees them. Each Expr has an entry for each child.
class Children {
 public:
  Children(Array nodes, std::optional<Array> dipoles, Expr node)
      : nodes_(nodes), dipoles_(dipoles), node_(std::move(node)) {}

  // Planes 0 to 2 are the lower corner and 3 to 5 the upper. A missing child's box is inside out.
  Expr plane(const Expr& k) const { return nodes_[join({node_, k})]; }
  Expr centre(int axis) const { return dipole(axis); }
  Expr area(int axis) const { return dipole(3 + axis); }
  Expr squared_radius() const { return dipole(6); }

 private:
  Expr dipole(int row) const { return dipoles_.value()[join({node_, row})]; }

  Array nodes_;
  std::optional<Array> dipoles_;
  Expr node_;
};

// The children that a search enters. With distances, it enters the nearest first.
struct Choice {
  Expr is_wanted;
  std::optional<Expr> distance = {};
};

struct Search {
  std::function<Choice(const Children&)> choose;
  Expr is_needed;                       // otherwise nothing is visited
  std::function<Expr()> furthest = {};  // that a child may now lie, if the choices have distances
};

class Tree {
 public:
  static constexpr std::int64_t kMostItems = 1 << 28;
  // Gives the summary of the k-th item in the tree's order, from the arrays that `fit` was given.
  using Summarise = Expr (*)(const std::vector<Array>& arrays, const Expr& k, bool with_moments);

  // `what` names the items in messages.
  Tree(std::shared_ptr<Library> library, const Allocate& allocate, std::int64_t count, Type real,
       bool with_moments, std::string_view what);

  // Chooses the order and the nodes for items with these centres, which are 3-vectors.
  void arrange(const Items& centres) const;
  // Recomputes the boxes. `k_th` runs once for each item, so it may also check and copy it.
  void fit(Summarise k_th, const std::vector<Items>& arrays) const;

  // In a kernel: opens a loop over the places, in the tree's order, of the items in chosen leaves.
  Nest open(const Search& search) const;
  void for_each(const Search& search, const IndexedBody& body) const;
  // In a kernel: the index of the item at a place, and a bound on every coordinate of the boxes.
  Expr item(const Expr& place) const;
  Expr reach() const;

  Library& library() const { return *library_; }
  const std::shared_ptr<Field>& order() const { return order_; }
  std::int64_t count() const { return order_->layout().shape[0]; }
  Type real() const { return nodes_->layout().type; }
  bool has_moments() const { return dipoles_ != nullptr; }

 private:
  std::shared_ptr<Library> library_;
  std::shared_ptr<Field> order_;
  std::shared_ptr<Field> header_;  // the root's link, and the number of nodes
  std::shared_ptr<Field> reach_;
  std::shared_ptr<Field> nodes_;    // rows of four: six planes, the links, and the subtrees' starts
  std::shared_ptr<Field> dipoles_;  // or null
  Items summaries_;                 // a refit's workspace
};

}  // namespace taichi_like::detail::library
