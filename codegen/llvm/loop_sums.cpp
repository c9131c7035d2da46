#include "codegen/llvm/loop_sums.h"

#include <llvm/ADT/SetVector.h>
#include <llvm/Analysis/LoopInfo.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/IntrinsicInst.h>

#include <algorithm>

namespace taichi_like::codegen {
namespace {

using llvm::Instruction;
using Chain = llvm::SmallSetVector<llvm::Value*, 8>;

bool is_fma(const llvm::Value* value) {
  const auto* call = llvm::dyn_cast<llvm::IntrinsicInst>(value);
  return call != nullptr && call->getIntrinsicID() == llvm::Intrinsic::fma;
}

// A carried value, and everything in the loop that depends on it.
Chain dependents(const llvm::Loop& loop, llvm::PHINode& carried) {
  Chain chain;
  chain.insert(&carried);
  for (std::size_t k = 0; k < chain.size(); ++k) {
    for (llvm::User* user : chain[k]->users()) {
      if (loop.contains(llvm::cast<Instruction>(user))) chain.insert(user);
    }
  }
  return chain;
}

bool is_reduction(const llvm::Loop& loop, const Chain& chain) {
  bool adds = false;
  bool multiplies = false;
  const auto is_partial = [&](llvm::Value* value) { return chain.contains(value); };
  for (llvm::Value* value : chain.getArrayRef().drop_front()) {
    const auto* step = llvm::cast<Instruction>(value);
    const auto at = [&](unsigned k) { return is_partial(step->getOperand(k)); };
    const unsigned opcode = step->getOpcode();
    if (opcode == Instruction::PHI) {
      if (step->getParent() == loop.getHeader() ||
          !std::ranges::all_of(step->operands(), is_partial))
        return false;
    } else if (opcode == Instruction::Select) {
      if (!at(1) || !at(2)) return false;
    } else if (opcode == Instruction::FMul && at(0) != at(1)) {
      multiplies = true;
    } else if ((opcode == Instruction::FAdd && at(0) != at(1)) ||
               ((opcode == Instruction::FSub) && !at(1)) || (is_fma(step) && !at(0) && !at(1))) {
      adds = true;
    } else {
      return false;
    }
  }
  const auto* carried = llvm::cast<llvm::PHINode>(chain.front());
  return adds != multiplies && std::ranges::any_of(carried->operands(), is_partial);
}

void relax(const Chain& chain) {
  const bool is_conditional = std::ranges::any_of(chain, llvm::IsaPred<llvm::SelectInst>);
  llvm::FastMathFlags flags;
  flags.setAllowReassoc();
  flags.setAllowContract();
  for (llvm::Value* value : chain) {
    auto* step = llvm::cast<Instruction>(value);
    if (llvm::isa<llvm::BinaryOperator>(step)) {
      step->setFastMathFlags(flags);
      // Contraction needs the flag on both instructions, so the product fuses only with this sum.
      for (llvm::Value* term : step->operands()) {
        auto* product = llvm::dyn_cast<Instruction>(term);
        if (product != nullptr && product->getOpcode() == Instruction::FMul)
          product->setHasAllowContract(true);
      }
    }
    if (!is_fma(step)) continue;
    // The vectoriser does not recognise fma as a reduction, nor fmuladd under a select.
    llvm::IRBuilder<> b(step);
    b.setFastMathFlags(flags);
    llvm::Value* x = step->getOperand(0);
    llvm::Value* y = step->getOperand(1);
    llvm::Value* sum = step->getOperand(2);
    step->replaceAllUsesWith(
        is_conditional ? b.CreateFAdd(sum, b.CreateFMul(x, y))
                       : b.CreateIntrinsic(llvm::Intrinsic::fmuladd, {x->getType()}, {x, y, sum}));
    step->eraseFromParent();
  }
}

}  // namespace

llvm::PreservedAnalyses RelaxReductions::run(llvm::Function& function,
                                             llvm::FunctionAnalysisManager& analyses) {
  for (llvm::Loop* loop : analyses.getResult<llvm::LoopAnalysis>(function).getLoopsInPreorder()) {
    if (!loop->isInnermost()) continue;
    for (llvm::PHINode& carried : loop->getHeader()->phis()) {
      if (!carried.getType()->isFloatingPointTy()) continue;
      if (const Chain chain = dependents(*loop, carried); is_reduction(*loop, chain)) relax(chain);
    }
  }
  return llvm::PreservedAnalyses::allInSet<llvm::CFGAnalyses>();
}

}  // namespace taichi_like::codegen
