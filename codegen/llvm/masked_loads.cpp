#include "codegen/llvm/masked_loads.h"

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/Transforms/InstCombine/InstCombine.h>

#include <vector>

namespace taichi_like::codegen {
namespace {

std::vector<llvm::Instruction*> calls_of(llvm::Function& function, llvm::Intrinsic::ID intrinsic) {
  std::vector<llvm::Instruction*> calls;
  for (llvm::Instruction& instruction : llvm::instructions(function)) {
    const auto* call = llvm::dyn_cast<llvm::IntrinsicInst>(&instruction);
    if (call != nullptr && call->getIntrinsicID() == intrinsic) calls.push_back(&instruction);
  }
  return calls;
}

}  // namespace

llvm::PreservedAnalyses CombineKeepingLoads::run(llvm::Function& function,
                                                 llvm::FunctionAnalysisManager& analyses) {
  // The fold needs a load with one use, so give each load a fake second use while the pass runs.
  for (llvm::Instruction* load : calls_of(function, llvm::Intrinsic::masked_load)) {
    llvm::IRBuilder<> b(load->getNextNode());
    b.CreateIntrinsic(b.getVoidTy(), llvm::Intrinsic::fake_use, {load});
  }
  const llvm::PreservedAnalyses preserved = llvm::InstCombinePass().run(function, analyses);
  for (llvm::Instruction* use : calls_of(function, llvm::Intrinsic::fake_use))
    use->eraseFromParent();
  return preserved;
}

}  // namespace taichi_like::codegen
