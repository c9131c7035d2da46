// Prefix sums, sorting and neighbour search. They take dense fields and ndarrays, can be captured,
// and have no derivatives.
#pragma once

#include <functional>

#include "taichi_like/api/structs.h"

namespace taichi_like {
namespace detail {
namespace library {
class HashGrid;
}

namespace api {

TAICHI_LIKE_API void run_prefix_sum(const Storage& values, Where where);
TAICHI_LIKE_API void run_sort(const Storage& keys, const std::vector<Leaf>& values, Where where);
TAICHI_LIKE_API void run_sort_by_cell(const Storage& positions, double cell_size, double origin,
                                      const std::vector<Leaf>& others, Where where);

// A field or an ndarray of any element, structs too.
struct AnyGrid {
  template <class Grid>
    requires requires(const Grid& grid) { leaves_of(grid); }
  // NOLINTNEXTLINE(google-explicit-constructor)
  AnyGrid(const Grid& grid) : leaves(leaves_of(grid)) {}

  static std::vector<Leaf> join(std::initializer_list<AnyGrid> grids) {
    std::vector<Leaf> all;
    for (const AnyGrid& grid : grids) all.insert(all.end(), grid.leaves.begin(), grid.leaves.end());
    return all;
  }

  std::vector<Leaf> leaves;
};

namespace adl_barrier {
// The indices that a query finds. `run` sets the index, and then calls the body.
struct Found {
  std::function<void(Node& index, Callback body)> run;
};
}  // namespace adl_barrier
using adl_barrier::Found;

// An untyped hash grid. It is a handle that is never null.
class TAICHI_LIKE_API CellIndex {
 public:
  CellIndex(const taichi_like::Context& context, std::int64_t capacity, double cell_size,
            Kind point, Where where);
  CellIndex(const CellIndex&) = default;
  CellIndex& operator=(const CellIndex&) = default;

  void build(const Storage& points, std::int64_t count, Where where) const;
  Found query(Node position, Node radius) const;
  Node point_id(Node k) const;

 private:
  std::shared_ptr<library::HashGrid> grid_;
};

}  // namespace api
}  // namespace detail

// Runs `body` for each index that a query finds, in any order.
template <class Body>
void serial_for(const detail::api::Found& found, Body body,
                detail::api::Where where = detail::api::Where::current()) {
  using namespace detail::api;
  locate(where);
  Node index;
  found.run(index, Callback([&] { run_statements(body, wrap<int>(index)); }));
}

namespace algorithms {

// Replaces each number by the sum of those up to and including it.
template <class T>
void prefix_sum(const detail::api::HostAccess<T, 1>& values,
                detail::api::Where where = detail::api::Where::current()) {
  static_assert(detail::api::Number<T> && !std::is_same_v<T, bool>, "a prefix sum takes numbers");
  detail::api::run_prefix_sum(detail::api::Access::storage(values), where);
}

// Sorts the keys in ascending order, and reorders each of `values` with them. Equal keys keep their
// order, and NaNs come last.
template <class T>
void sort(const detail::api::HostAccess<T, 1>& keys,
          std::initializer_list<detail::api::AnyGrid> values = {},
          detail::api::Where where = detail::api::Where::current()) {
  using namespace detail::api;
  static_assert(Number<T>, "the keys of a sort are numbers");
  run_sort(Access::storage(keys), AnyGrid::join(values), where);
}

// Reorders the positions and `others`, so that the particles of one cell are neighbours. Along each
// axis, a cell starts at `origin`.
template <std::floating_point T, int Dim>
void sort_by_cell(const detail::api::HostAccess<Vector<T, Dim>, 1>& positions, double cell_size,
                  std::initializer_list<detail::api::AnyGrid> others = {}, double origin = 0,
                  detail::api::Where where = detail::api::Where::current()) {
  using namespace detail::api;
  static_assert(Dim <= 3, "a position has up to 3 coordinates");
  run_sort_by_cell(Access::storage(positions), cell_size, origin, AnyGrid::join(others), where);
}

// Finds the points near a position, from inside a kernel. It is a handle: copies share the memory.
template <int Dim = 3, std::floating_point T = float>
class HashGrid {
  static_assert(Dim >= 1 && Dim <= 3, "a hash grid has from 1 to 3 dimensions");
  using Point = Vector<T, Dim>;
  using Points = detail::api::HostAccess<Point, 1>;
  using Where = detail::api::Where;

 public:
  // A cell of the usual query radius is fastest, but any radius gives the right points.
  HashGrid(const Context& context, std::int64_t capacity, double cell_size,
           Where where = Where::current())
      : index_(context, capacity, cell_size, detail::api::kKindOf<Point>, where) {}

  // Indexes a copy of the points, or of the first `count`, and forgets the earlier ones.
  void build(const Points& points, Where where = Where::current()) const {
    build(points, points.shape(0), where);
  }
  void build(const Points& points, std::int64_t count, Where where = Where::current()) const {
    index_.build(detail::api::Access::storage(points), count, where);
  }

  // In a kernel, for serial_for: the points within `radius` of `position`.
  detail::api::Found query(const Expr<Point>& position, const Expr<T>& radius) const {
    using namespace detail::api;
    return index_.query(node_of(position), node_of(radius));
  }
  // In a kernel: the index of the k-th point in cell order. Queries run fastest in that order.
  Expr<int> point_id(detail::api::Index<1> k) const {
    return detail::api::wrap<int>(index_.point_id(k.node));
  }

 private:
  detail::api::CellIndex index_;
};

}  // namespace algorithms
}  // namespace taichi_like
