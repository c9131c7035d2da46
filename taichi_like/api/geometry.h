// Triangle meshes, a BVH of boxes, and marching cubes.
#pragma once

#include <limits>

#include "taichi_like/api/algorithms.h"

namespace taichi_like {
namespace detail {
namespace library {
class BoxTree;
class TriangleMesh;
}  // namespace library

namespace api {

// An untyped mesh. It is a handle that is never null.
class TAICHI_LIKE_API Surface {
 public:
  Surface(const Storage& points, std::span<const ivec3> triangles, bool winding, Where where);
  Surface(const Surface&) = default;
  Surface& operator=(const Surface&) = default;

  void update(bool rebuilds, Where where) const;
  // In the order of a Hit's members. Without a direction, it finds the closest point.
  std::array<Node, 6> find(Node position, const Node* direction, Node max_distance) const;
  Node signed_distance(Node position, Node max_distance) const;
  Node winding_number(Node position) const;

 private:
  Storage points_;
  std::shared_ptr<library::TriangleMesh> mesh_;
};

// An untyped BVH of boxes, likewise.
class TAICHI_LIKE_API BoxIndex {
 public:
  BoxIndex(const Storage& lower, const Storage& upper, Where where);
  BoxIndex(const BoxIndex&) = default;
  BoxIndex& operator=(const BoxIndex&) = default;

  void update(bool rebuilds, Where where) const;
  Found query(Node lower, Node upper) const;

 private:
  Storage lower_;
  Storage upper_;
  std::shared_ptr<library::BoxTree> tree_;
};

// `make_points` resizes the caller's list, and gives its first entry.
TAICHI_LIKE_API void extract_surface(const Storage& values, double level,
                                     const Vector<double, 3>& origin,
                                     const Vector<double, 3>& spacing,
                                     const std::function<void*(std::size_t)>& make_points,
                                     std::vector<ivec3>& triangles, Where where);

}  // namespace api
}  // namespace detail

namespace geometry {

// What a query found. Without a hit, the distance is infinite and the face is -1.
template <class T>
struct Hit {
  Expr<bool> hit;
  Expr<T> distance;
  Expr<Vector<T, 3>> point;
  Expr<int> face;
  Expr<Vector<T, 3>> normal;       // the face's, of length 1
  Expr<Vector<T, 3>> barycentric;  // the weights of its corners
};

// Queries see the points as they were when the mesh was made, refitted or rebuilt. It is a handle.
template <std::floating_point T = float>
class TriangleMesh {
  using Point = Vector<T, 3>;
  using Where = detail::api::Where;
  static constexpr T kNoLimit = std::numeric_limits<T>::infinity();

 public:
  // Goes on using the field. Without `winding`, refits are faster, but there is no inside. Throws
  // ArgumentError for an index out of range, or a coordinate that is NaN or too large.
  TriangleMesh(const Field<Point>& points, std::span<const ivec3> triangles, bool winding = true,
               Where where = Where::current())
      : points_(points),
        surface_(detail::api::Access::storage(points), triangles, winding, where) {}
  // Copies the points into a new field.
  TriangleMesh(const Context& context, std::span<const Point> points,
               std::span<const ivec3> triangles, bool winding = true,
               Where where = Where::current())
      : TriangleMesh(copy_of(context, points, where), triangles, winding, where) {}

  const Field<Point>& points() const { return points_; }
  // Takes the points' new positions. A rebuild is slower, and makes queries fast again after a
  // large deformation. Both can be captured.
  void refit(Where where = Where::current()) const { surface_.update(false, where); }
  void rebuild(Where where = Where::current()) const { surface_.update(true, where); }

  // In a kernel.
  Hit<T> closest_point(const Expr<Point>& position, const Expr<T>& max_distance = kNoLimit) const {
    using detail::api::node_of;
    return hit_of(surface_.find(node_of(position), nullptr, node_of(max_distance)));
  }
  // `direction` may have any length but zero.
  Hit<T> cast_ray(const Expr<Point>& origin, const Expr<Point>& direction,
                  const Expr<T>& max_distance = kNoLimit) const {
    using detail::api::node_of;
    const detail::api::Node heading = node_of(direction);
    return hit_of(surface_.find(node_of(origin), &heading, node_of(max_distance)));
  }
  // Negative where the winding number exceeds 1/2.
  Expr<T> signed_distance(const Expr<Point>& position,
                          const Expr<T>& max_distance = kNoLimit) const {
    using namespace detail::api;
    return wrap<T>(surface_.signed_distance(node_of(position), node_of(max_distance)));
  }
  Expr<T> winding_number(const Expr<Point>& position) const {
    return detail::api::wrap<T>(surface_.winding_number(detail::api::node_of(position)));
  }

 private:
  static Field<Point> copy_of(const Context& context, std::span<const Point> points, Where where) {
    const Field<Point> copy(context, points.size(), Layout::kAos, where);
    copy.copy_from(points, where);
    return copy;
  }
  static Hit<T> hit_of(const std::array<detail::api::Node, 6>& parts) {
    using detail::api::wrap;
    return {wrap<bool>(parts[0]), wrap<T>(parts[1]),     wrap<Point>(parts[2]),
            wrap<int>(parts[3]),  wrap<Point>(parts[4]), wrap<Point>(parts[5])};
  }

  Field<Point> points_;
  detail::api::Surface surface_;
};

// Finds the boxes that overlap one. A box whose lower corner exceeds its upper one is empty.
template <int Dim = 3, std::floating_point T = float>
class Bvh {
  static_assert(Dim == 2 || Dim == 3, "a box has 2 or 3 dimensions");
  using Point = Vector<T, Dim>;
  using Where = detail::api::Where;

 public:
  // Goes on using the two fields or ndarrays.
  Bvh(const detail::api::HostAccess<Vector<T, Dim>, 1>& lower,
      const detail::api::HostAccess<Vector<T, Dim>, 1>& upper, Where where = Where::current())
      : index_(detail::api::Access::storage(lower), detail::api::Access::storage(upper), where) {}

  // As for a mesh.
  void refit(Where where = Where::current()) const { index_.update(false, where); }
  void rebuild(Where where = Where::current()) const { index_.update(true, where); }

  // In a kernel, for serial_for: the boxes that overlap or touch this one.
  detail::api::Found query(const Expr<Point>& lower, const Expr<Point>& upper) const {
    return index_.query(detail::api::node_of(lower), detail::api::node_of(upper));
  }

 private:
  detail::api::BoxIndex index_;
};

template <class T>
struct Isosurface {
  std::vector<Vector<T, 3>> points;
  std::vector<ivec3> triangles;
};

// The surface on which a dense grid equals `level`, as triangles that share their points and face
// the higher values. Index (0, 0, 0) lies at `origin`. Throws ArgumentError for a NaN.
template <std::floating_point T>
Isosurface<T> marching_cubes(const detail::api::HostAccess<T, 3>& values, double level = 0,
                             const Vector<double, 3>& origin = {},
                             const Vector<double, 3>& spacing = {1, 1, 1},
                             detail::api::Where where = detail::api::Where::current()) {
  Isosurface<T> surface;
  const auto make_points = [&](std::size_t count) -> void* {
    surface.points.resize(count);
    return surface.points.data();
  };
  detail::api::extract_surface(detail::api::Access::storage(values), level, origin, spacing,
                               make_points, surface.triangles, where);
  return surface;
}

}  // namespace geometry
}  // namespace taichi_like
