// What the threads of a GPU warp or block do together.
#pragma once

#include <span>
#include <vector>

#include "taichi_like/lang/kernel_builder.h"

namespace taichi_like::detail {

// The operands are scalars of 32 bits, taken bit for bit. It gives an i32, which is 0 for a kind
// that has no result.
Value simt(KernelBuilder& kernel, ir::SimtKind kind, std::span<const Value> operands);

// An array of which each block has its own. Its contents start undefined.
Grid shared_array(KernelBuilder& kernel, ir::Type type, const std::vector<std::int64_t>& shape,
                  Shape element);

}  // namespace taichi_like::detail
