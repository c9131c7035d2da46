// Powers, by multiplication wherever the exponent allows it.
#pragma once

#include "taichi_like/lang/kernel_builder.h"

namespace taichi_like::detail {

// `shape` is the operands' broadcast shape. An integer exponent keeps the type of the base.
Value power(KernelBuilder& kernel, const Value& base, const Value& exponent, Shape shape);

}  // namespace taichi_like::detail
