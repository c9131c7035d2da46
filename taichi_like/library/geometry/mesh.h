// A triangle mesh that kernels can query. It keeps a copy of each triangle's corners in the order
// of its BVH, so queries see the points as they were at the last refit.
#pragma once

#include "taichi_like/library/geometry/tree.h"

namespace taichi_like::detail::library {

// The least size of a mesh. A third power of a length must not underflow.
inline double least_reach(Type real) { return real == Type::F64 ? 1e-90 : 1e-10; }

// What a query found. If nothing, `distance` is infinite, `face` is -1, `point` is the query's own,
// and the other vectors are zero.
struct MeshHit {
  Expr hit;
  Expr distance;
  Expr point;
  Expr face;
  Expr normal;
  Expr barycentric;
};

class TriangleMesh {
 public:
  // Reads the point with a zero-based index from the user's field, so that derivatives reach it.
  using PointOf = std::function<Expr(const Expr& index)>;

  // `points` are float 3-vectors and `triangles` integer ones. Throws BadArgument for an
  // index or a coordinate that is out of range.
  TriangleMesh(const std::shared_ptr<Library>& library, const Allocate& allocate,
               const Items& points, const Items& triangles, bool winding);

  // These take as many points as the constructor did. A bad coordinate fails the launch.
  void refit(const Items& points) const;
  void rebuild(const Items& points) const;

  // In a kernel. `point_of` may be empty.
  MeshHit closest_point(const Expr& position, const Expr& max_distance,
                        const PointOf& point_of) const;
  MeshHit cast_ray(const Expr& origin, const Expr& direction, const Expr& max_distance,
                   const PointOf& point_of) const;
  Expr winding_number(const Expr& position) const;
  Expr signed_distance(const Expr& position, const Expr& max_distance,
                       const PointOf& point_of) const;

  Library& library() const { return tree_.library(); }
  Type real() const { return tree_.real(); }

 private:
  void require_points(const Items& points) const;
  Expr corners_at(const Expr& place) const;
  Expr differentiable_corners_at(const Expr& place, const PointOf& point_of) const;

  Tree tree_;
  std::int64_t point_count_;
  std::shared_ptr<Field> triangles_;
  std::shared_ptr<Field> sorted_;  // the triangles in the tree's order
  std::shared_ptr<Field> corners_;
};

}  // namespace taichi_like::detail::library
