// Works around a bug in LLVM 22. It turns a masked store whose constant mask has one lane into a
// scalar store, even after merging a truncation into it. That store is too wide, and overwrites the
// next elements.
#pragma once

#include <llvm/IR/Module.h>

namespace taichi_like::codegen::x86 {

// Makes each masked integer store load its constant mask from memory. Must run after LLVM's passes.
void hide_store_masks(llvm::Module& module);

}  // namespace taichi_like::codegen::x86
