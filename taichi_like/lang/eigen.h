// Eigenvalues of small matrices, and what is built from them. All compute in a float `type`.
#pragma once

#include <array>

#include "taichi_like/lang/kernel_builder.h"

namespace taichi_like::detail {

// For a 2x2 matrix, returns values and vectors. Row k of the 2x2 values is eigenvalue k's real and
// imaginary part, the greater first. Column k of the 4x2 vectors is its unit eigenvector, with real
// and imaginary parts alternating.
std::array<Value, 2> eig(KernelBuilder& kernel, const Value& matrix, ir::Type type);

// For a symmetric matrix, returns its eigenvalues, and its unit eigenvectors as columns. For
// compatibility with Taichi, the values descend for a 2x2 matrix and ascend for a larger one.
std::array<Value, 2> sym_eig(KernelBuilder& kernel, const Value& matrix, ir::Type type);

// The nearest symmetric matrix, in the Frobenius norm, that has no eigenvalue below `least`.
Value make_spd(KernelBuilder& kernel, const Value& matrix, const Value& least, ir::Type type);

}  // namespace taichi_like::detail
