// Checks that IR is well-formed. A violation throws codegen::InternalError.
#pragma once

#include "codegen/ir/module.h"

namespace taichi_like::ir {

// Checks the operand types of a pure operation that is about to be made.
void verify_pure(const Module& module, Op op, Type type, Ids operands);

// Checks one effect, or one closed region's operands and yields.
void verify_instruction(const Module& module, Id id);

// Checks every instruction, the nesting, and that each value is used only where it is visible.
void verify(const Module& module);

}  // namespace taichi_like::ir
