// Linear solves and triangular factors of matrices up to 32x32. All compute in a float `type`, and
// none branches on the data.
#pragma once

#include <array>

#include "taichi_like/lang/kernel_builder.h"

namespace taichi_like::detail {

// The x with `matrix @ x = right`, for a vector or a matrix. In debug mode a zero pivot fails.
Value solve(KernelBuilder& kernel, const Value& matrix, const Value& right, ir::Type type);

// The inverse of an f32 or f64 matrix. That of a singular one has infinities or NaNs.
Value inverse_by_elimination(ir::Builder& ir, const Value& matrix);

// The lower triangular L with `matrix = L L^T`, from the lower triangle. A matrix that is not
// positive definite fails in debug mode.
Value cholesky(KernelBuilder& kernel, const Value& matrix, ir::Type type);

// The reduced Q and R, where the diagonal of R is not negative.
std::array<Value, 2> qr(KernelBuilder& kernel, const Value& matrix, ir::Type type);

}  // namespace taichi_like::detail
