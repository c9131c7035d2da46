// Eigenvalues and linear solves of small matrices, without branches. All compute in a float `type`.
#pragma once

#include <array>

#include "taichi_like/lang/kernel_builder.h"

namespace taichi_like::detail {

// For a 2x2 matrix, returns values and vectors. Row k of the 2x2 values is eigenvalue k's real and
// imaginary part, the greater first. Column k of the 4x2 vectors is its unit eigenvector, with real
// and imaginary parts alternating.
std::array<Value, 2> eig(KernelBuilder& kernel, const Value& matrix, ir::Type type);

// For a symmetric matrix, returns its eigenvalues, and its unit eigenvectors as columns. For
// compatibility with Taichi, the values descend for a 2x2 matrix and ascend for a 3x3 one.
std::array<Value, 2> sym_eig(KernelBuilder& kernel, const Value& matrix, ir::Type type);

// The x with `matrix @ x = vector`, for a 2x2 or 3x3 matrix. In debug mode a zero pivot fails.
Value solve(KernelBuilder& kernel, const Value& matrix, const Value& vector, ir::Type type);

}  // namespace taichi_like::detail
