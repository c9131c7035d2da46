// Sums and products that a loop accumulates are the only float arithmetic that may be reordered.
#pragma once

#include <llvm/IR/PassManager.h>

namespace taichi_like::codegen {

// Lets LLVM's vectoriser reassociate the accumulating instructions of innermost loops, and no
// others. A value that the loop also stores, tests or uses in other arithmetic is not a reduction.
struct RelaxReductions : llvm::PassInfoMixin<RelaxReductions> {
  static llvm::PreservedAnalyses run(llvm::Function& function,
                                     llvm::FunctionAnalysisManager& analyses);
};

}  // namespace taichi_like::codegen
