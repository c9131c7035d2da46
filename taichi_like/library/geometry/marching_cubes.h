// Extracts a level set of a grid as a mesh whose triangles share their points.
#pragma once

#include "taichi_like/library/library.h"

namespace taichi_like::detail::library {

struct Isosurface {
  double level;
  std::array<double, 3> origin;  // of the first sample
  std::array<double, 3> spacing;
};

struct MeshItems {
  Items points;     // float 3-vectors
  Items triangles;  // i32 3-vectors
};

// Once the sizes are known, `make_room` gives the lists to fill. Triangles face the higher values.
// Throws BadArgument unless `values` is a grid of scalars with three axes and no NaN.
void marching_cubes(
    Library& library, const Items& values, const Isosurface& surface,
    const std::function<MeshItems(std::int64_t points, std::int64_t triangles)>& make_room);

}  // namespace taichi_like::detail::library
