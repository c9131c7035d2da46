// The triangles that marching cubes puts in a cube, derived from a rule for its faces.
#pragma once

#include <array>
#include <cstdint>

namespace taichi_like::detail::library {

// Bit `axis` of a corner's number is its coordinate. Edge `4 * axis + u + 2 * v` runs along the
// axis, at u on the next axis and at v on the one after that.
//
// Entry m is for the cube whose corners below the level are the bits of m. It has four bits for
// each edge of each triangle, and the number of triangles in its highest four.
const std::array<std::uint64_t, 256>& cube_cases();

}  // namespace taichi_like::detail::library
