// Moves values out of registers into one block of the stack, so that one pointer reaches them all.
#pragma once

#include <llvm/ADT/STLFunctionalExtras.h>
#include <llvm/IR/Function.h>

namespace taichi_like::codegen {

using AreApart = llvm::function_ref<bool(const llvm::BasicBlock*, const llvm::BasicBlock*)>;

// Does so for the values and variables that are used far from where they are made, if there are
// many. Adds no blocks.
void move_far_values_to_frame(llvm::Function& function, AreApart are_apart);

}  // namespace taichi_like::codegen
