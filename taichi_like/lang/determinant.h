// Determinants and inverses by cofactors, of matrices up to 4x4. Larger ones are inverted by
// elimination.
#pragma once

#include "taichi_like/lang/arithmetic.h"

namespace taichi_like::detail {

Value determinant(KernelBuilder& kernel, const Value& matrix);
// Works for entries of any magnitude, even if the determinant would overflow or underflow.
Value inverse(KernelBuilder& kernel, const Value& matrix);

}  // namespace taichi_like::detail
