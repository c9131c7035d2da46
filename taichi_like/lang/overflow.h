// Debug mode's reports of integer arithmetic that wraps around.
#pragma once

#include "taichi_like/lang/kernel_builder.h"

namespace taichi_like::detail {

// Has the kernel print a line if `result`, of an integer Add, Sub, Mul or Shl, is not the exact
// one. It does nothing for other instructions.
void report_overflow(KernelBuilder& kernel, ir::Op op, ir::Id left, ir::Id right, ir::Id result);

}  // namespace taichi_like::detail
