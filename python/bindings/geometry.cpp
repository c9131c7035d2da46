// Meshes, the BVH of boxes, marching cubes and rigid transforms.
#include <pybind11/functional.h>
#include <pybind11/numpy.h>
#include <pybind11/stl.h>

#include "python/bindings/library.h"
#include "taichi_like/core/context.h"
#include "taichi_like/library/geometry/boxes.h"
#include "taichi_like/library/geometry/marching_cubes.h"
#include "taichi_like/library/geometry/mesh.h"
#include "taichi_like/library/geometry/rigid.h"

namespace taichi_like::python {
namespace {

namespace py = pybind11;
using namespace detail::library;
using detail::Value;

TriangleMesh::PointOf point_reader(const py::object& read) {
  if (read.is_none()) return {};
  return [read](const Expr& index) { return Expr(to_value(read(index.value()))); };
}

py::dict members_of(const MeshHit& found) {
  using py::literals::operator""_a;
  return py::dict("hit"_a = found.hit.value(), "distance"_a = found.distance.value(),
                  "point"_a = found.point.value(), "face"_a = found.face.value(),
                  "normal"_a = found.normal.value(), "barycentric"_a = found.barycentric.value());
}

// Python's numbers go straight to the type of the coordinates.
Expr exact(const auto& owner, py::handle value) { return to_exact_value(value, owner.real()); }

void bind_mesh(py::module_& module) {
  const auto make = [](const std::shared_ptr<Library>& library, const Allocate& allocate,
                       const Items& points, const Items& triangles, bool winding) {
    const ReleasedGil released;
    return TriangleMesh(library, allocate, points, triangles, winding);
  };
  const auto closest_point = [](const TriangleMesh& mesh, py::handle position, py::handle limit,
                                const py::object& read) {
    return members_of(
        mesh.closest_point(exact(mesh, position), exact(mesh, limit), point_reader(read)));
  };
  const auto cast_ray = [](const TriangleMesh& mesh, py::handle origin, py::handle direction,
                           py::handle limit, const py::object& read) {
    return members_of(mesh.cast_ray(exact(mesh, origin), exact(mesh, direction), exact(mesh, limit),
                                    point_reader(read)));
  };
  const auto signed_distance = [](const TriangleMesh& mesh, py::handle position, py::handle limit,
                                  const py::object& read) {
    return mesh.signed_distance(exact(mesh, position), exact(mesh, limit), point_reader(read))
        .value();
  };
  const auto winding_number = [](const TriangleMesh& mesh, py::handle position) {
    return mesh.winding_number(exact(mesh, position)).value();
  };
  py::class_<TriangleMesh>(module, "TriangleMesh")
      .def(py::init(make))
      .def("refit", &TriangleMesh::refit, WithoutGil())
      .def("rebuild", &TriangleMesh::rebuild, WithoutGil())
      .def("closest_point", closest_point, Writes())
      .def("cast_ray", cast_ray, Writes())
      .def("signed_distance", signed_distance, Writes())
      .def("winding_number", winding_number, Writes());
}

void bind_boxes(py::module_& module) {
  const auto make = [](const std::shared_ptr<Library>& library, const Allocate& allocate,
                       const Items& lower, const Items& upper) {
    const ReleasedGil released;
    return BoxTree(library, allocate, lower, upper);
  };
  const auto query = [](const BoxTree& tree, py::handle lower, py::handle upper, int first) {
    return tree.query(exact(tree, lower), exact(tree, upper), first);
  };
  py::class_<BoxTree>(module, "BoxTree")
      .def(py::init(make))
      .def("refit", &BoxTree::refit, WithoutGil())
      .def("rebuild", &BoxTree::rebuild, WithoutGil())
      .def("query", query, Writes());
}

void extract_surface(
    Library& library, const Items& values, double level, const std::array<double, 3>& origin,
    const std::array<double, 3>& spacing,
    const std::function<std::pair<Items, Items>(std::int64_t, std::int64_t)>& room) {
  marching_cubes(library, values, {level, origin, spacing}, [&](auto points, auto triangles) {
    const auto [first, second] = room(points, triangles);
    return MeshItems{first, second};
  });
}

Value rigid_in_kernel(std::string_view name, const std::vector<Value>& arguments, Type real) {
  return rigid(name, std::vector<Expr>(arguments.begin(), arguments.end()), real).value();
}

using Numbers = py::array_t<double, py::array::c_style | py::array::forcecast>;

// The builder folds constants, so the kernels' formulas serve Python too.
Numbers rigid_in_python(std::string_view name, const std::vector<Numbers>& arguments) {
  ir::Builder builder;
  const Writing writing(builder);
  std::vector<Expr> constants;
  constants.reserve(arguments.size());
  for (const Numbers& numbers : arguments) {
    constants.emplace_back(detail::generate(Type::F64, to_shape(numbers.attr("shape")),
                                            [&](auto k) { return Expr(numbers.data()[k]).id(); }));
  }
  const Value result = rigid(name, constants, Type::F64).value();
  Numbers numbers(from_shape(result.shape).cast<std::vector<py::ssize_t>>());
  for (std::size_t k = 0; k < result.ids.size(); ++k)
    numbers.mutable_data()[k] = number_of(result.ids[k]);
  return numbers;
}

}  // namespace

void bind_geometry(py::module_& module) {
  bind_mesh(module);
  bind_boxes(module);
  module.def("marching_cubes", extract_surface, WithoutGil());
  module.def("rigid_in_kernel", rigid_in_kernel, Writes());
  module.def("rigid_in_python", rigid_in_python);
}

}  // namespace taichi_like::python
