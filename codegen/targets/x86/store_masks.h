// LLVM 22 makes a scalar store of a masked one whose constant mask has one lane, even once it has
// merged a truncation into it. That store is too wide, and overwrites the next elements.
#pragma once

#include <llvm/IR/Module.h>

namespace taichi_like::codegen::x86 {

// Has each integer store read its constant mask from memory. It must follow LLVM's own passes.
void hide_store_masks(llvm::Module& module);

}  // namespace taichi_like::codegen::x86
