// Attaches analytic derivatives to the factors of matrix decompositions. Differentiating the
// iterative algorithms instead would be slow, and not finite at repeated values. In a kernel that
// is not differentiated, all of this is dead code.
#pragma once

#include <array>
#include <vector>

#include "taichi_like/lang/square.h"

namespace taichi_like::detail {

// Returns `factors`, the U, S and V of `a`, with derivatives. For those, singular values that
// nearly coincide are moved apart by about sqrt(epsilon): U and V have no derivative there, but a
// smooth function of all three factors does.
std::array<Square, 3> with_svd_derivative(const Square& a, const std::array<Square, 3>& factors);

// The same for the polar factors of `a`, which are smooth even at repeated singular values.
std::array<Square, 2> with_polar_derivative(const Square& a, const std::array<Square, 2>& factors);

// The same, in place, for the sorted eigenvalues and the eigenvectors of a symmetric `a`.
// `values_fall` says that they are in descending order.
void give_eigen_derivative(const Square& a, std::vector<Real>& values, Square& vectors,
                           bool values_fall);

// Returns `clamped`, which is the symmetric `a` with its eigenvalues raised to `floor`, with one
// derivative. That is finite at repeated values.
Square with_clamp_derivative(const Square& clamped, const Square& a, Real floor,
                             const std::vector<Real>& values, const Square& vectors);

// Returns `x`, which solves `matrix` x = `right`, with one derivative. `x` and `inverse` have none.
Value with_solution_derivative(ir::Builder& ir, const Value& x, const Value& inverse,
                               const Value& matrix, const Value& right);
// Likewise for the Cholesky and QR factors of `a`, given the inverse of the triangular one.
Square with_cholesky_derivative(const Square& lower, const Square& inverse, const Square& a);
std::array<Square, 2> with_qr_derivative(const std::array<Square, 2>& factors,
                                         const Square& inverse, const Square& a);

}  // namespace taichi_like::detail
