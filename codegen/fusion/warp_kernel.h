// Writes the kernel that a Pipeline describes.
#pragma once

#include "codegen/fusion/pipeline.h"

namespace taichi_like::codegen::fusion {

// Any prelude, and then a loop for each pass. It has the sequence's signature, followed by a field
// for each shadowed plane, by shared arrays, and by an i32 param for each pass: the slices that one
// tile stores.
ir::Module warp_kernel(const Pipeline& pipeline);

}  // namespace taichi_like::codegen::fusion
