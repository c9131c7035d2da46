#include "taichi_like/library/geometry/triangle.h"

namespace taichi_like::detail::library {
namespace {

// The axis that lies `turn` after the direction's longest, sheared so that the direction has no
// part in it.
Expr sheared_axis(const Expr& direction, int turn) {
  const Expr size = abs(direction);
  const Expr longest =
      select(size[0] >= greater(size[1], size[2]), 0, select(size[1] >= size[2], 1, 2));
  const Expr is_longest = equal(longest, join({0, 1, 2}));
  const Expr is_own = equal((longest + turn) % 3, join({0, 1, 2}));
  const auto pick = [&](const Expr& mask) { return fold(ir::Op::Add, select(mask, direction, 0)); };
  return select(is_longest, -quotient(pick(is_own), pick(is_longest)), is_own.to(direction.type()));
}

// a * b - c * d. Swapping the pairs negates it exactly, and its sign is never wrong.
Expr difference_of_products(const Expr& a, const Expr& b, const Expr& c, const Expr& d) {
  const Expr left = a * b;
  const Expr right = c * d;
  return (left - right) + detach(fma(a, b, -left) - fma(c, d, -right));
}

}  // namespace

Triangle Triangle::of(const Expr& corners) {
  return {corners.slice(0, 3), corners.slice(3, 3), corners.slice(6, 3)};
}

Expr Triangle::at(const Expr& weights) const {
  return a + (weights[1] * (b - a) + weights[2] * (c - a));
}

Expr unit(const Expr& vector) {
  const Expr scaled = quotient(vector, detach(fold(ir::Op::Max, abs(vector))));
  return scaled * quotient(1, length(scaled));
}

// Each candidate lies on the triangle whatever the rounding, so the nearest of them is a sound
// answer for a sliver too.
Nearest nearest_to_origin(const Triangle& triangle, const Expr& per_area, bool is_search) {
  const auto& [a, b, c] = triangle;
  const auto over = [&](const Expr& above, const Expr& below) {
    if (!is_search || !on_gpu() || below.type() != Type::F32) return quotient(above, below);
    // This root is one instruction, and a division about ten.
    const Expr inverse = apply(ir::Op::Rsqrt, max(below, 1e-37));
    return above * inverse * inverse;
  };
  const auto along = [&](const Expr& from, const Expr& edge) {
    return lesser(greater(over(-dot(from, edge), dot(edge, edge)), 0), 1);
  };
  const Expr ab = b - a;
  const Expr ac = c - a;
  const Expr bc = c - b;
  const Expr s = along(a, ab);
  Nearest best{multiply_add(s, ab, a), join({1 - s, s, 0})};
  Expr least = dot(best.offset, best.offset);
  const auto consider = [&](const Expr& is_valid, const Expr& offset, const Expr& weights) {
    const Expr squared = dot(offset, offset);
    const Expr is_better = is_valid & (squared <= least);
    best = {select(is_better, offset, best.offset), select(is_better, weights, best.weights)};
    least = select(is_better, squared, least);
  };
  const Expr always = Expr(1).to(Type::U1);
  const Expr t = along(a, ac);
  consider(always, multiply_add(t, ac, a), join({1 - t, 0, t}));
  const Expr u = along(b, bc);
  consider(always, multiply_add(u, bc, b), join({0, 1 - u, u}));

  const Expr normal = cross(ab, ac);
  const Expr scaled = normal * per_area;
  const Expr lever = cross(scaled, a);
  const Expr shares = over(join({-dot(lever, ac), dot(lever, ab)}), dot(scaled, normal));
  const Expr v = shares[0];
  const Expr w = shares[1];
  consider((v >= 0) & (w >= 0) & (v + w <= 1), multiply_add(w, ac, multiply_add(v, ab, a)),
           join({1 - v - w, v, w}));
  return best;
}

// Van Oosterom and Strackee's formula.
Expr solid_angle(const Triangle& triangle) {
  const auto& [a, b, c] = triangle;
  const Expr sizes = sqrt(join({dot(a, a), dot(b, b), dot(c, c)}));
  const Expr below = fold(ir::Op::Mul, sizes) + dot(join({dot(b, c), dot(c, a), dot(a, b)}), sizes);
  const Expr volume = dot(a, triangle.normal());
  // Rounding can make `below` negative for a collapsed triangle, which covers nothing.
  return select(equal(volume, 0), 0, 2 * apply(ir::Op::Atan2, volume, below));
}

Ray::Ray(const Expr& unit_direction)
    : direction_(unit_direction),
      across_(sheared_axis(unit_direction, 1)),
      up_(sheared_axis(unit_direction, 2)) {}

Ray::Crossing Ray::cross(const Triangle& triangle) const {
  const auto project = [&](const Expr& axis) {
    return join({dot(triangle.a, axis), dot(triangle.b, axis), dot(triangle.c, axis)});
  };
  const Expr x = project(across_);
  const Expr y = project(up_);
  const Expr edges = vector_of(3, [&](int k) {
    const int p = (k + 1) % 3;
    const int q = (k + 2) % 3;
    return difference_of_products(x[p], y[q], x[q], y[p]);
  });
  const Expr total = fold(ir::Op::Add, edges);
  const Expr weights = quotient(edges, total);
  return {(all(edges >= 0) | all(edges <= 0)) & unequal(total, 0),
          dot(weights, project(direction_)), weights};
}

}  // namespace taichi_like::detail::library
