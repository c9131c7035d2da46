// The short list of LLVM passes that our output needs.
#pragma once

#include <llvm/IR/Module.h>
#include <llvm/Target/TargetMachine.h>

namespace taichi_like::codegen {

// Marks a scalar function whose inner loops LLVM should try to vectorise.
inline constexpr const char* kVectorLoopsAttribute = "vector-loops";

// `has_library` says that libdevice functions were linked in. With `fast_math`, the loops
// that LLVM vectorises may reorder their reductions.
void optimise(llvm::Module& module, llvm::TargetMachine& machine, bool has_library, bool fast_math);

}  // namespace taichi_like::codegen
