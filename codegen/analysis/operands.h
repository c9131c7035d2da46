// Walks over what a value is made of. Operands are shared, so each is visited once, and chains are
// long, so none of this recurses.
#pragma once

#include <functional>

#include "codegen/ir/module.h"

namespace taichi_like::codegen {

// The value, and the operands of all those found that `is_opened` accepts, in the module's order.
ir::Values with_operands(const ir::Module& module, ir::Id value,
                         const std::function<bool(ir::Id)>& is_opened);

// What a rewriter must visit, in order, to compute these values ahead of the loop that holds them.
// They must come from pure instructions and loads alone.
ir::Values steps_to(const ir::Module& module, ir::Id loop, ir::Ids values);

// The left side of a condition that is an `if` for a short-circuit `and`, or else for an `or`.
// kNoId if it is no such thing.
ir::Id first_term(const ir::Module& module, ir::Id condition, bool of_and);

// The terms of a condition that is an `and` of any depth; else the condition itself.
ir::Values terms_of(const ir::Module& module, ir::Id condition);

}  // namespace taichi_like::codegen
