// Norms and normalisation of vectors. Integers and f16 are squared in a wider float.
#pragma once

#include "taichi_like/lang/arithmetic.h"

namespace taichi_like::detail {

// `epsilon` is added under the root.
Value norm(KernelBuilder& kernel, const Value& value, const Value& epsilon);
Value inverse_norm(KernelBuilder& kernel, const Value& value, const Value& epsilon);

// vector / (length + epsilon). No entry exceeds 1, and the squares may overflow or underflow.
Value normalized(KernelBuilder& kernel, const Value& vector, const Value& epsilon);

}  // namespace taichi_like::detail
