// The eigenvalues of a symmetric matrix of any size, by Jacobi's method.
#pragma once

#include <utility>
#include <vector>

#include "taichi_like/lang/square.h"

namespace taichi_like::detail {

// Returns the values in ascending order, and the vectors as columns. The largest entry of `a` must
// be about 1. The values are NaN if an entry is not finite.
std::pair<std::vector<Real>, Square> round_robin_jacobi(Square a);

}  // namespace taichi_like::detail
