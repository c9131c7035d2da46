#include "taichi_like/api/geometry.h"

#include <cstring>

#include "taichi_like/api/autodiff.h"
#include "taichi_like/api/impl/library.h"
#include "taichi_like/api/rigid.h"
#include "taichi_like/core/recording.h"
#include "taichi_like/library/geometry/boxes.h"
#include "taichi_like/library/geometry/marching_cubes.h"
#include "taichi_like/library/geometry/mesh.h"
#include "taichi_like/library/geometry/rigid.h"

namespace taichi_like::detail::api {
namespace {

using library::Items;
using library::Library;

library::TriangleMesh::PointOf reader_of(const Storage& points) {
  return [&points](const library::Expr& index) {
    return library::use(points.field(), "the mesh's points")[index].get();
  };
}

// A tree has no derivatives: its queries take them from the points.
void update_tree(const Storage& storage, Where where, const std::function<void()>& update) {
  no_grad([&] {
    without_derivatives("a refit or a rebuild", storage.field()->context(), where,
                        [&](Library&) { update(); });
  });
}

}  // namespace

Surface::Surface(const Storage& points, std::span<const ivec3> triangles, bool winding, Where where)
    : points_(points) {
  const auto& context = points.field()->context();
  without_derivatives("making a mesh", context, where, [&](Library&) {
    mesh_ = std::make_shared<library::TriangleMesh>(
        library_of(context), allocator(context, where), items_of(points),
        Items::on_host(triangles.data(), ir::Type::I32, Shape::vector(3), std::ssize(triangles)),
        winding);
  });
}

void Surface::update(bool rebuilds, Where where) const {
  update_tree(points_, where, [&] {
    rebuilds ? mesh_->rebuild(items_of(points_)) : mesh_->refit(items_of(points_));
  });
}

std::array<Node, 6> Surface::find(Node position, const Node* direction, Node max_distance) const {
  return record_with_library([&](Recorder& r) {
    const library::Expr at = r.value(position);
    const library::Expr limit = r.value(max_distance);
    const library::MeshHit found =
        direction ? mesh_->cast_ray(at, r.value(*direction), limit, reader_of(points_))
                  : mesh_->closest_point(at, limit, reader_of(points_));
    return std::array{r.add(found.hit.value()),    r.add(found.distance.value()),
                      r.add(found.point.value()),  r.add(found.face.value()),
                      r.add(found.normal.value()), r.add(found.barycentric.value())};
  });
}

Node Surface::signed_distance(Node position, Node max_distance) const {
  return record_with_library([&](Recorder& r) {
    return r.add(
        mesh_->signed_distance(r.value(position), r.value(max_distance), reader_of(points_))
            .value());
  });
}

Node Surface::winding_number(Node position) const {
  return record_with_library(
      [&](Recorder& r) { return r.add(mesh_->winding_number(r.value(position)).value()); });
}

BoxIndex::BoxIndex(const Storage& lower, const Storage& upper, Where where)
    : lower_(lower), upper_(upper) {
  const auto& context = lower.field()->context();
  without_derivatives("making a BVH", context, where, [&](Library&) {
    Recording::forbid("making a BVH", "make it before, and refit or rebuild it inside");
    tree_ = std::make_shared<library::BoxTree>(library_of(context), allocator(context, where),
                                               items_of(lower), items_of(upper));
  });
}

void BoxIndex::update(bool rebuilds, Where where) const {
  update_tree(lower_, where, [&] {
    const Items lower = items_of(lower_);
    const Items upper = items_of(upper_);
    rebuilds ? tree_->rebuild(lower, upper) : tree_->refit(lower, upper);
  });
}

Found BoxIndex::query(Node lower, Node upper) const {
  return found_by([tree = tree_, low = snapshot(lower), high = snapshot(upper),
                   first = lowest_index(lower_)](Recorder& r) {
    return tree->query(r.value(low), r.value(high), first);
  });
}

void extract_surface(const Storage& values, double level, const Vector<double, 3>& origin,
                     const Vector<double, 3>& spacing,
                     const std::function<void*(std::size_t)>& make_points,
                     std::vector<ivec3>& triangles, Where where) {
  library::Isosurface surface{.level = level};
  for (int axis = 0; axis < 3; ++axis) {
    surface.origin[axis] = origin[axis] + lowest_index(values, axis) * spacing[axis];
    surface.spacing[axis] = spacing[axis];
  }
  const auto make_room = [&](std::int64_t points, std::int64_t faces) {
    triangles.resize(faces);
    const Shape three = Shape::vector(3);
    return library::MeshItems{
        Items::on_host(make_points(points), values.field()->layout().type, three, points),
        Items::on_host(triangles.data(), ir::Type::I32, three, faces)};
  };
  without_derivatives("marching cubes", values.field()->context(), where, [&](Library& library) {
    marching_cubes(library, items_of(values), surface, make_room);
  });
}

Node apply_rigid(std::string_view name, std::initializer_list<Node> arguments) {
  return record_with_library([&](Recorder& r) {
    const std::vector<Value> values = r.values(arguments);
    const std::vector<library::Expr> given(values.begin(), values.end());
    return r.add(library::rigid(name, given, values.front().type).value());
  });
}

void evaluate_rigid(std::string_view name, std::initializer_list<HostValue> arguments, Type type,
                    void* result) {
  ir::Builder builder;
  const library::Writing writing(builder);
  std::vector<library::Expr> given;
  for (const HostValue& argument : arguments) {
    given.push_back(
        library::Expr(constant_value(builder, argument.kind, argument.entries)).to(ir::Type::F64));
  }
  const Value found = library::rigid(name, given, ir::Type::F64).to(to_ir(type)).value();
  const std::size_t size = ir::byte_size(found.type);
  for (std::size_t k = 0; k < found.ids.size(); ++k) {
    const std::uint64_t bits = builder.module().constant(found.ids[k]).value().bits;
    std::memcpy(static_cast<char*>(result) + k * size, &bits, size);
  }
}

}  // namespace taichi_like::detail::api
