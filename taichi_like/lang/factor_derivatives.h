// Analytic derivatives of matrix decompositions. Differentiating their iterations instead would be
// slow, and not finite at repeated values. Kernels that are not differentiated drop all of this.
#pragma once

#include <array>
#include <vector>

#include "taichi_like/lang/square.h"

namespace taichi_like::detail {

// U, S and V of `a`. Singular values that nearly coincide are moved apart by about the square root
// of the rounding error: there U and V have no derivative, but a smooth function of all three does.
std::array<Square, 3> with_svd_derivative(const Square& a, const std::array<Square, 3>& factors);

// The rotation and the stretch of `a`, which are smooth at repeated singular values.
std::array<Square, 2> with_polar_derivative(const Square& a, const std::array<Square, 2>& factors);

// The same for the sorted eigenvalues of a symmetric `a`, which are moved apart likewise.
void give_eigen_derivative(const Square& a, std::vector<Real>& values, Square& vectors,
                           bool values_fall);

}  // namespace taichi_like::detail
