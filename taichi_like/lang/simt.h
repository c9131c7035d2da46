// Builds the operations of ti.simt: barriers, votes, shuffles and shared arrays.
#pragma once

#include <span>
#include <vector>

#include "taichi_like/lang/kernel_builder.h"

namespace taichi_like::detail {

// The operands are 32-bit scalars, which are bit-cast to i32. Returns an i32, which is 0 for an
// operation that has no result.
Value simt(KernelBuilder& kernel, ir::SimtKind kind, std::span<const Value> operands);

// Declares an array in each GPU block's shared memory. Its first contents are undefined.
Grid shared_array(KernelBuilder& kernel, ir::Type type, const std::vector<std::int64_t>& shape,
                  Shape element);

}  // namespace taichi_like::detail
