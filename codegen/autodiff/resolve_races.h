// An adjoint reverses what the compiled kernel does, and that is more than its source says: a
// parallel loop may hold reductions and private temporaries, or run in order.
#pragma once

#include <vector>

#include "codegen/ir/module.h"

namespace taichi_like::codegen {

// Like normalise_for_derivatives, but also makes those three explicit. `has_gradient` is indexed by
// buffer; what is loaded from any other field or array is a constant.
ir::Module normalise_for_adjoint(const ir::Module& module, const std::vector<bool>& has_gradient);

}  // namespace taichi_like::codegen
