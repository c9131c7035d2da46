// Debug mode's reports of integer arithmetic that wraps around.
#pragma once

#include "taichi_like/lang/kernel_builder.h"

namespace taichi_like::detail {

// Emits code that prints a line if an integer Add, Sub, Mul or Shl overflowed to give `result`.
// Does nothing for other opcodes.
void report_overflow(KernelBuilder& kernel, ir::Op op, ir::Id left, ir::Id right, ir::Id result);

}  // namespace taichi_like::detail
