// Rewrites accesses to quantised fields into accesses to the words that hold them.
#pragma once

#include "codegen/ir/module.h"
#include "codegen/quant/uses.h"

namespace taichi_like::codegen::quant {

// Takes any module without tasks.
ir::Module lower_quant(const ir::Module& module, const Uses& uses, bool check_bounds);

// Takes a canonical module. It first finds the reductions and dependences that words would hide,
// and gives loops whole words where it can.
ir::Module order_and_lower_quant(const ir::Module& module, const Uses& uses, bool check_bounds);

}  // namespace taichi_like::codegen::quant
