// Cuts a very long function into a chain of short ones. Much of LLVM is quadratic in a function's
// length: register allocation, liveness, hoisting, and the upkeep of dominators and recurrences.
#pragma once

#include <llvm/IR/Module.h>

#include <vector>

namespace taichi_like::codegen {

// How the name of each piece starts.
inline constexpr const char* kPieceName = "outlined_piece";

// The functions that are worth cutting.
std::vector<llvm::Function*> long_functions(llvm::Module& module);
// Cuts one, and gives the pieces.
std::vector<llvm::Function*> outline(llvm::Function& function);

}  // namespace taichi_like::codegen
