// Checks a mesh, and builds and refits its BVH.
#include "taichi_like/library/geometry/mesh.h"

#include <fmt/format.h>

#include <limits>

#include "taichi_like/core/recording.h"
#include "taichi_like/library/geometry/triangle.h"

namespace taichi_like::detail::library {
namespace {

constexpr int kNone = std::numeric_limits<int>::max();

Type real_of(const Items& points, const Items& triangles) {
  const auto is_list = [](const Items& x) { return x.rank == 1 && x.element == Shape::vector(3); };
  if (!is_list(points) || (points.type != Type::F32 && points.type != Type::F64)) {
    throw BadArgument(fmt::format(
        "a mesh's points must be a list of f32 or f64 vectors of 3, not {}", points.describe()));
  }
  if (!is_list(triangles) || !ir::is_integer(triangles.type)) {
    throw BadArgument(fmt::format(
        "a mesh's triangles must be a list of integer vectors of 3, not {}", triangles.describe()));
  }
  Recording::forbid("making a mesh", "make it before the capture, and refit or rebuild it inside");
  return points.type;
}

Expr is_usable(const Expr& coordinates) {
  return all(abs(coordinates) <= coordinate_limit(coordinates.type()));
}

std::string unusable_point(Type real) {
  return fmt::format(" of the mesh has a coordinate that is NaN, infinite or beyond {:g}",
                     coordinate_limit(real));
}

// Returns the first bad point, the first bad triangle, that triangle's bad index, and 1 if the
// mesh is too small.
void copy_and_check(const Array& points, const Array& given, const Array& triangles) {
  const auto is_index = [&](const Expr& index) {
    return (index.to(Type::I64) >= 0) & (index.to(Type::I64) < points.extent());
  };
  const Ref point = var(kNone);
  const Ref triangle = var(kNone);
  const Ref reach = var(Expr(0).to(points.type()));
  parallel_for(points.extent(), [&](const Expr& i) {
    point.atomic(ir::Op::Min, select(is_usable(points[i]), kNone, i));
    reach.atomic(ir::Op::Max, fold(ir::Op::Max, abs(points[i])));
  });
  parallel_for(given.extent(), [&](const Expr& i) {
    triangles[i] = given[i];
    triangle.atomic(ir::Op::Min, select(all(is_index(given[i])), kNone, i));
  });
  const Expr indices = given[min(triangle, given.extent() - 1)];
  const Expr is_good = is_index(indices);
  const Expr index = select(is_good[0], select(is_good[1], indices[2], indices[1]), indices[0]);
  const Expr is_tiny = (reach > 0) & (reach < least_reach(points.type()));
  set_results(join({point, triangle, index.to(Type::I64), is_tiny.to(Type::I32)}));
}

// The user may have written anything to the triangles.
Expr within(const Array& points, const Expr& indices) {
  return min(max(indices, 0), points.extent() - 1);
}

Expr gather(const Array& points, const Expr& indices) {
  const Array trusted = points.trusted();
  return join({trusted[indices[0]], trusted[indices[1]], trusted[indices[2]]});
}

Expr summarise(const std::vector<Array>& arrays, const Expr& k, bool with_moments) {
  const Expr indices = arrays[1].trusted()[k];
  const Expr corners = gather(arrays[0], indices);
  const Triangle triangle = Triangle::of(corners);
  const auto& [a, b, c] = triangle;
  arrays[2].trusted()[k] = corners;
  Expr box = join({lesser(lesser(a, b), c), greater(greater(a, b), c)});
  if (!with_moments) return box;
  const Expr area = triangle.normal() * 0.5;
  const Expr weight = fold(ir::Op::Add, abs(area));
  return join({box, area, (a + b + c) * (weight * (1.0 / 3)), weight});
}

}  // namespace

TriangleMesh::TriangleMesh(const std::shared_ptr<Library>& library, const Allocate& allocate,
                           const Items& points, const Items& triangles, bool winding)
    : tree_(library, allocate, triangles.length(), real_of(points, triangles), winding,
            "triangles"),
      point_count_(points.length()),
      triangles_(allocate("triangles", Type::I32, Shape::vector(3), {tree_.count()})),
      sorted_(allocate("sorted", Type::I32, Shape::vector(3), {tree_.count()})),
      corners_(allocate("corners", real(), Shape::vector(9), {tree_.count()})) {
  const auto [point, triangle, index, is_tiny] =
      library->run("check_mesh", kernel_of<copy_and_check>, points, triangles, triangles_);
  if (triangle != kNone) {
    throw BadArgument(
        fmt::format("triangle {} has the index {}, but there are {} points, numbered from 0",
                    triangle, static_cast<std::int64_t>(index), point_count_));
  }
  if (point != kNone) throw BadArgument(fmt::format("point {}{}", point, unusable_point(real())));
  if (is_tiny != 0) {
    throw BadArgument(fmt::format("all the mesh's coordinates are below {:g}: use a smaller unit{}",
                                  least_reach(real()), real() == Type::F32 ? ", or f64" : ""));
  }
  rebuild(points);
}

void TriangleMesh::require_points(const Items& points) const {
  if (points.length() == point_count_ && points.type == real()) return;
  throw BadArgument(fmt::format("the mesh was made of {} points, and now there are {}",
                                point_count_, points.describe()));
}

void TriangleMesh::refit(const Items& points) const {
  require_points(points);
  const auto check_points = [](const Array& given) {
    parallel_for(given.extent(), [&](const Expr& i) {
      check(is_usable(given[i]), "point ", i, unusable_point(given.type()));
    });
  };
  library().run("check_points", check_points, points);
  tree_.fit(summarise, {points, Items::of(sorted_), Items::of(corners_)});
}

void TriangleMesh::rebuild(const Items& points) const {
  require_points(points);
  const auto find_centres = [](const Array& given, const Array& triangles, const Array& centres) {
    parallel_for(centres.extent(), [&](const Expr& i) {
      const Expr indices = within(given, triangles[i]);
      check(all(equal(indices, triangles[i])), "triangle ", i,
            " of the mesh has an index that is out of range");
      const auto [a, b, c] = Triangle::of(gather(given, indices));
      centres[i] = (min(min(a, b), c) + max(max(a, b), c)) * 0.5;
    });
  };
  const auto sort = [](const Array& given, const Array& triangles, const Array& order,
                       const Array& sorted) {
    parallel_for(sorted.extent(),
                 [&](const Expr& k) { sorted[k] = within(given, triangles.trusted()[order[k]]); });
  };
  const Items centres = library().temporary(real(), Shape::vector(3), {tree_.count()});
  library().run("triangle_centres", find_centres, points, triangles_, centres);
  tree_.arrange(centres);
  library().run("sort_triangles", sort, points, triangles_, tree_.order(), sorted_);
  refit(points);
}

}  // namespace taichi_like::detail::library
