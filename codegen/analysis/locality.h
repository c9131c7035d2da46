// Estimates which loop axes access memory contiguously, and which with long strides. Indices must
// be logical.
#pragma once

#include <cstdint>
#include <vector>

#include "codegen/ir/module.h"

namespace taichi_like::codegen {

// A shorter axis does not fill a vector.
inline constexpr std::int64_t kLongAxis = 16;
// Accesses with a stride of up to this many scalars become whole-vector loads and shuffles.
inline constexpr std::int64_t kNearScalars = 4;

// Whether this axis of a buffer has a stride too long for that, and is not its innermost.
bool is_far_axis(const ir::Buffer& buffer, std::uint32_t axis);

// Whether one axis of a loop is likely to be long, by its bounds or by the buffers that it indexes.
bool is_long_axis(const ir::Module& module, ir::Id loop, std::size_t axis);

// For each axis of a parallel loop, a weighted count of the accesses with a long stride along it.
std::vector<std::int64_t> jumps_by_axis(const ir::Module& module, ir::Id loop);

}  // namespace taichi_like::codegen
