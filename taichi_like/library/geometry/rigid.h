// Quaternions, as vectors (x, y, z, w), and rigid transforms, as a position and then a quaternion.
#pragma once

#include <span>
#include <string_view>

#include "taichi_like/library/script.h"

namespace taichi_like::detail::library {

// Applies the function with this name, such as "quat_rotate", in the arguments' widest float type,
// or else in `real`. Throws a type error unless the arguments have its shapes.
Expr rigid(std::string_view name, std::span<const Expr> arguments, Type real);

}  // namespace taichi_like::detail::library
