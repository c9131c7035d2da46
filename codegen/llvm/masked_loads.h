// LLVM 22's InstCombine folds a select into the masked load that feeds it, and makes the new load
// where the select stood. That moves the load below any store between the two.
#pragma once

#include <llvm/IR/PassManager.h>

namespace taichi_like::codegen {

// InstCombine, with every masked load held in its place.
struct CombineKeepingLoads : llvm::PassInfoMixin<CombineKeepingLoads> {
  static llvm::PreservedAnalyses run(llvm::Function& function,
                                     llvm::FunctionAnalysisManager& analyses);
};

}  // namespace taichi_like::codegen
