// Recognises loops whose iterations depend on each other only through reductions.
#pragma once

#include <optional>
#include <vector>

#include "codegen/ir/module.h"

namespace taichi_like::codegen {

// The operator of each value that a For carries, if each is only ever combined with other values,
// perhaps under conditions. Nop stands for a value that is passed on unchanged.
std::optional<std::vector<ir::Op>> carried_reductions(const ir::Module& module, ir::Id loop);

// Whether such a reduction rounds differently in another order.
inline bool rounds(ir::Op combine, ir::Type type) {
  return is_float(type) && (combine == ir::Op::Add || combine == ir::Op::Mul);
}

}  // namespace taichi_like::codegen
