// The queries of a mesh. A search has no derivatives: its winner is computed once more, with them.
#include <fmt/format.h>

#include <limits>
#include <numbers>

#include "taichi_like/lang/errors.h"
#include "taichi_like/library/geometry/mesh.h"
#include "taichi_like/library/geometry/triangle.h"

namespace taichi_like::detail::library {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
// A cluster of triangles counts as one dipole from so many of its radii away.
constexpr double kFarEnough = 2;
// A smaller part of a direction is raised to this, so that its reciprocal stays finite.
constexpr double kLeastSlope = 1e-20;

Expr vector_argument(const Expr& given, Type real, std::string_view name) {
  if (given.value().shape != Shape::vector(3))
    type_error(fmt::format("{} must be a vector of 3, not {}", name, describe(given.value())));
  return given.to(real);
}

Expr distance_argument(const Expr& given, Type real) {
  if (!given.value().shape.is_scalar())
    type_error(fmt::format("max_distance must be a scalar, not {}", describe(given.value())));
  return detach(given.to(real));
}

Expr is_finite(const Expr& vector) { return all(abs(vector) < kInfinity); }

MeshHit or_nothing(const MeshHit& found, const Expr& position) {
  const Expr& hit = found.hit;
  return {hit,
          select(hit, found.distance, kInfinity),
          select(hit, found.point, position),
          select(hit, found.face, -1),
          select(hit, found.normal, 0),
          select(hit, found.barycentric, 0)};
}

// Tests a ray against boxes that are widened by more than the rounding of any test.
class Slabs {
 public:
  Slabs(const Expr& origin, const Expr& direction, const Expr& reach)
      : is_back_(direction < 0),
        inverse_(select(is_back_, -1, 1) / greater(abs(direction), kLeastSlope)),
        margin_((fold(ir::Op::Max, abs(origin)) + reach) * abs(inverse_) *
                (origin.type() == Type::F64 ? 0x1p-49 : 0x1p-20)),
        start_(-origin * inverse_) {}

  Choice choose(const Children& children, const Expr& furthest) const {
    Expr near = Expr(0).to(furthest.type());
    Expr far = furthest;
    for (int k = 0; k < 3; ++k) {
      const Expr front = children.plane(select(is_back_[k], k + 3, k));
      const Expr back = children.plane(select(is_back_[k], k, k + 3));
      near = greater(multiply_add(front, inverse_[k], start_[k] - margin_[k]), near);
      far = lesser(multiply_add(back, inverse_[k], start_[k] + margin_[k]), far);
    }
    return {near <= far, near};
  }

 private:
  Expr is_back_;
  Expr inverse_;
  Expr margin_;
  Expr start_;
};

// Adds the solid angles of the children that are far away, and chooses the others.
Choice add_dipoles(const Children& children, const Expr& position, const Ref& angle) {
  Expr squared = Expr(0).to(position.type());
  Expr flux = squared;
  for (int axis = 0; axis < 3; ++axis) {
    const Expr arm = children.centre(axis) - position[axis];
    squared = multiply_add(arm, arm, squared);
    flux = multiply_add(arm, children.area(axis), flux);
  }
  const Expr is_near = squared < children.squared_radius() * (kFarEnough * kFarEnough);
  angle += fold(ir::Op::Add, select(is_near, 0, quotient(flux, squared * sqrt(squared))));
  return {is_near};
}

}  // namespace

Expr TriangleMesh::corners_at(const Expr& place) const {
  return detach(use(corners_, "the mesh").trusted()[place]);
}

Expr TriangleMesh::differentiable_corners_at(const Expr& place, const PointOf& point_of) const {
  if (!point_of) return corners_at(place);
  const Expr indices = use(sorted_, "the mesh").trusted()[place];
  return with_derivative(corners_at(place),
                         join({point_of(indices[0]), point_of(indices[1]), point_of(indices[2])}));
}

MeshHit TriangleMesh::closest_point(const Expr& position, const Expr& max_distance,
                                    const PointOf& point_of) const {
  const Expr given = vector_argument(position, real(), "the position");
  const Expr limit = distance_argument(max_distance, real());
  const Expr p = detach(given);
  // A missing child is infinitely far away, so the bound is finite.
  const Expr longest = lesser(real() == Type::F64 ? 1e154 : 1e19, limit);
  const Ref least = var(longest * longest);
  const Ref winner = var(-1);
  const auto choose = [&](const Children& children) {
    Expr squared = Expr(0).to(real());
    for (int k = 0; k < 3; ++k) {
      const Expr gap = greater(greater(children.plane(k) - p[k], p[k] - children.plane(k + 3)), 0);
      squared = multiply_add(gap, gap, squared);
    }
    return Choice{squared <= least, squared};
  };
  const Expr size = greater(tree_.reach(), least_reach(real()));
  const Expr per_area = 1 / (size * size);
  const Search search{choose, is_finite(p) & (limit >= 0), [&] { return least.get(); }};
  tree_.for_each(search, [&](const Expr& place) {
    const Expr offset =
        nearest_to_origin(Triangle::of(corners_at(place)).relative_to(p), per_area, true).offset;
    const Expr is_better = dot(offset, offset) <= least;
    least = select(is_better, dot(offset, offset), least);
    winner = select(is_better, place, winner);
  });

  const Expr place = max(winner, 0);
  const Triangle triangle = Triangle::of(differentiable_corners_at(place, point_of));
  const auto [offset, weights] =
      nearest_to_origin(triangle.relative_to(select(winner >= 0, given, 0)), per_area);
  return or_nothing({winner >= 0, length(offset), triangle.at(weights), tree_.item(place),
                     unit(triangle.normal()), weights},
                    given);
}

MeshHit TriangleMesh::cast_ray(const Expr& origin, const Expr& direction, const Expr& max_distance,
                               const PointOf& point_of) const {
  const Expr given = vector_argument(origin, real(), "the origin");
  const Expr heading = unit(vector_argument(direction, real(), "the direction"));
  const Expr o = detach(given);
  const Expr d = detach(heading);
  const Ref nearest = var(distance_argument(max_distance, real()));
  const Ref winner = var(-1);
  const Slabs slabs(o, d, tree_.reach());
  const Ray ray(d);
  const Search search{[&](const Children& children) { return slabs.choose(children, nearest); },
                      is_finite(o) & (dot(d, d) > 0.5) & (nearest >= 0),
                      [&] { return abs(nearest); }};
  tree_.for_each(search, [&](const Expr& place) {
    const Ray::Crossing crossing = ray.cross(Triangle::of(corners_at(place)).relative_to(o));
    if_(crossing.is_inside, [&] {
      const Expr is_better = (crossing.distance >= 0) & (crossing.distance <= nearest);
      nearest = select(is_better, crossing.distance, nearest);
      winner = select(is_better, place, winner);
    });
  });

  const Expr place = max(winner, 0);
  const Triangle triangle = Triangle::of(differentiable_corners_at(place, point_of));
  const Ray::Crossing crossing = Ray(select(winner >= 0, heading, 0))
                                     .cross(triangle.relative_to(select(winner >= 0, given, 0)));
  return or_nothing({winner >= 0, crossing.distance, triangle.at(crossing.weights),
                     tree_.item(place), unit(triangle.normal()), crossing.weights},
                    given);
}

// Barill et al., "Fast winding numbers for soups and clouds", to first order.
Expr TriangleMesh::winding_number(const Expr& position) const {
  if (!tree_.has_moments())
    type_error(
        "this mesh was made without winding numbers, so it has no inside: turn `winding` on");
  const Expr p = detach(vector_argument(position, real(), "the position"));
  const Ref angle = var(Expr(0).to(real()));
  tree_.for_each(
      {[&](const Children& children) { return add_dipoles(children, p, angle); }, is_finite(p)},
      [&](const Expr& place) {
        angle += solid_angle(Triangle::of(corners_at(place)).relative_to(p));
      });
  return angle * (std::numbers::inv_pi / 4);
}

Expr TriangleMesh::signed_distance(const Expr& position, const Expr& max_distance,
                                   const PointOf& point_of) const {
  const Expr distance = closest_point(position, max_distance, point_of).distance;
  // A mesh whose faces all point inwards has the same inside.
  return select(abs(winding_number(position)) > 0.5, -distance, distance);
}

}  // namespace taichi_like::detail::library
