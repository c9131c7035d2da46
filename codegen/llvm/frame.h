// Spills values into a single stack frame, so that one pointer reaches them all.
#pragma once

#include <llvm/ADT/STLFunctionalExtras.h>
#include <llvm/IR/Function.h>

namespace taichi_like::codegen {

using AreApart = llvm::function_ref<bool(const llvm::BasicBlock*, const llvm::BasicBlock*)>;

// Spills the values and variables that are used far from their definitions, if there are many. Adds
// no basic blocks.
void move_far_values_to_frame(llvm::Function& function, AreApart are_apart);

}  // namespace taichi_like::codegen
