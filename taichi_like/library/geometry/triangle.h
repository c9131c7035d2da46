// One triangle against a point or a ray. Each function is differentiable, and finite on a triangle
// that has collapsed to a segment or a point.
#pragma once

#include "taichi_like/library/script.h"

namespace taichi_like::detail::library {

struct Triangle {
  Expr a, b, c;

  // From the nine coordinates of its corners.
  static Triangle of(const Expr& corners);
  Triangle relative_to(const Expr& origin) const { return {a - origin, b - origin, c - origin}; }
  // Twice its vector area.
  Expr normal() const { return cross(b - a, c - a); }
  Expr at(const Expr& weights) const;
};

// The vector scaled to length 1, without overflow or underflow. Zero stays zero.
Expr unit(const Expr& vector);

struct Nearest {
  Expr offset;   // from the origin
  Expr weights;  // barycentric
};

// The triangle's nearest point to the origin. `per_area` is about 1 over the square of the mesh's
// size, and keeps fourth powers of lengths from underflowing. A search may round a little more.
Nearest nearest_to_origin(const Triangle& triangle, const Expr& per_area, bool is_search = false);

// The solid angle under which the origin sees the triangle's back.
Expr solid_angle(const Triangle& triangle);

// A ray from the origin. It tests corners by their projections along it, which triangles that share
// a corner compute alike, and by the exact signs of their edge functions. So no ray slips between.
class Ray {
 public:
  explicit Ray(const Expr& unit_direction);

  struct Crossing {
    Expr is_inside;  // whether the ray's line meets the triangle
    Expr distance;
    Expr weights;
  };
  Crossing cross(const Triangle& triangle) const;

 private:
  Expr direction_;
  Expr across_;  // two vectors at right angles to the direction
  Expr up_;
};

}  // namespace taichi_like::detail::library
