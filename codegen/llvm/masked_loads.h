// Works around a bug in LLVM 22. InstCombine folds a select into the masked load that feeds it, and
// puts the new load at the select. That moves the load below any store between the two.
#pragma once

#include <llvm/IR/PassManager.h>

namespace taichi_like::codegen {

// InstCombine, but no masked load moves.
struct CombineKeepingLoads : llvm::PassInfoMixin<CombineKeepingLoads> {
  static llvm::PreservedAnalyses run(llvm::Function& function,
                                     llvm::FunctionAnalysisManager& analyses);
};

}  // namespace taichi_like::codegen
