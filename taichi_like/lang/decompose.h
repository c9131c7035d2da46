// Decompositions of 2x2 and 3x3 matrices. They have no branches, so SIMD lanes never diverge.
#pragma once

#include <array>

#include "taichi_like/lang/kernel_builder.h"

namespace taichi_like::detail {

// Returns U, a diagonal S, and V in the float `type`, with A = U S V^T and the largest magnitude
// first. V is a rotation. If det A < 0, then in 2-D det U < 0, and in 3-D the last value is
// negative.
std::array<Value, 3> svd(KernelBuilder& kernel, const Value& matrix, ir::Type type);

// The orthogonal U V^T and the symmetric V S V^T, whose product is A.
std::array<Value, 2> polar_decompose(KernelBuilder& kernel, const Value& matrix, ir::Type type);

}  // namespace taichi_like::detail
