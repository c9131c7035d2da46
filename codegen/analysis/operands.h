// Traversals of the operand graph. They visit each shared operand once, and do not recurse, because
// chains of operands can be very long.
#pragma once

#include <functional>

#include "codegen/ir/module.h"

namespace taichi_like::codegen {

// A value and its transitive operands, in program order. Descends only where `is_opened` holds.
ir::Values with_operands(const ir::Module& module, ir::Id value,
                         const std::function<bool(ir::Id)>& is_opened);

// The instructions of `loop` that these values depend on, in program order: what a rewriter must
// copy to hoist the values out of it. They must all be pure or loads.
ir::Values steps_to(const ir::Module& module, ir::Id loop, ir::Ids values);

// The left operand of a short-circuit `and` (or `or`, unless `of_and`), which the IR writes as the
// result of an If. kNoId if the condition has another form.
ir::Id first_term(const ir::Module& module, ir::Id condition, bool of_and);

// The conjuncts of a tree of Ands; for any other condition, the condition itself.
ir::Values terms_of(const ir::Module& module, ir::Id condition);

// Whether one of those compares floats, as a test of distance does.
bool tests_a_float(const ir::Module& module, ir::Id condition);

}  // namespace taichi_like::codegen
