// Parts of vectors and matrices: entries, slices and swizzles, by constant or run-time index.
#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <variant>
#include <vector>

#include "taichi_like/lang/place.h"

namespace taichi_like::detail {

// The subscript of one axis: a constant, a run-time value, or a list of constants (a slice).
using Index = std::variant<std::int64_t, Value, std::vector<std::int64_t>>;

// Takes one Index for each axis.
Value subscript(KernelBuilder& kernel, const Value& value, std::span<const Index> indices);
Place subscript(KernelBuilder& kernel, const Place& place, std::span<const Index> indices);

// The Index for a swizzle such as "x" or "bgr". Empty if the name is not a swizzle.
std::optional<Index> swizzle(std::string_view name, Shape shape);

}  // namespace taichi_like::detail
