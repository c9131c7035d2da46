// Outlines a very long function into a chain of short ones. Much of LLVM is quadratic in a
// function's length: register allocation, liveness, hoisting, and updating dominators and
// recurrences.
#pragma once

#include <llvm/IR/Module.h>

#include <vector>

namespace taichi_like::codegen {

// The prefix of each piece's name.
inline constexpr const char* kPieceName = "outlined_piece";

// The functions that are long enough to outline.
std::vector<llvm::Function*> long_functions(llvm::Module& module);
// Outlines one function, and returns the pieces.
std::vector<llvm::Function*> outline(llvm::Function& function);

}  // namespace taichi_like::codegen
