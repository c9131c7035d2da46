// The short list of LLVM passes that our output needs.
#pragma once

#include <llvm/IR/Module.h>
#include <llvm/Target/TargetMachine.h>

#include <string>

namespace taichi_like::codegen {

// Marks a scalar function whose inner loops LLVM should try to vectorise.
inline constexpr const char* kVectorLoopsAttribute = "vector-loops";

// Runs a pipeline, in which `combine` means CombineKeepingLoads, and then the loop vectoriser. With
// `fast_math`, the loops that LLVM vectorises may reorder their reductions.
void optimise(llvm::Module& module, llvm::TargetMachine& machine, const std::string& pipeline,
              bool fast_math);

}  // namespace taichi_like::codegen
