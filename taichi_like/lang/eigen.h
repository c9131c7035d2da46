// Eigenvalues and linear solves of small matrices, without branches. All compute in a float `type`.
#pragma once

#include <array>

#include "taichi_like/lang/kernel_builder.h"

namespace taichi_like::detail {

// For a 2x2 matrix: a 2x2 matrix whose row k is the real and imaginary part of eigenvalue k, the
// greater first; and a 4x2 matrix whose column k is its unit eigenvector, in pairs of such parts.
std::array<Value, 2> eig(KernelBuilder& kernel, const Value& matrix, ir::Type type);

// For a symmetric matrix: its eigenvalues, and a matrix of unit eigenvectors in columns. As in
// Taichi, the values fall for a 2x2 matrix and rise for a 3x3 one.
std::array<Value, 2> sym_eig(KernelBuilder& kernel, const Value& matrix, ir::Type type);

// The x with `matrix @ x = vector`, for a 2x2 or 3x3 matrix. In debug mode a zero pivot fails.
Value solve(KernelBuilder& kernel, const Value& matrix, const Value& vector, ir::Type type);

}  // namespace taichi_like::detail
