// The short list of LLVM passes that our output needs.
#pragma once

#include <llvm/IR/Module.h>
#include <llvm/Target/TargetMachine.h>

#include <string>

namespace taichi_like::codegen {

// Marks a scalar function whose inner loops LLVM should try to vectorise.
inline constexpr const char* kVectorLoopsAttribute = "vector-loops";
// Lets the loops that LLVM vectorises there reorder their reductions.
inline constexpr const char* kRelaxedSumsAttribute = "relaxed-sums";
// Marks a scalar function in which LLVM should try to put the entries of vectors into lanes.
inline constexpr const char* kVectorEntriesAttribute = "vector-entries";

// Runs a pipeline, in which `combine` means CombineKeepingLoads, and then the vectorisers.
void optimise(llvm::Module& module, llvm::TargetMachine& machine, const std::string& pipeline);

}  // namespace taichi_like::codegen
