#include "codegen/targets/x86/store_masks.h"

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/IntrinsicInst.h>

#include <map>
#include <utility>

namespace taichi_like::codegen::x86 {
namespace {

llvm::Value* read_at_entry(llvm::Function& function, llvm::Constant* mask) {
  const unsigned length = llvm::cast<llvm::FixedVectorType>(mask->getType())->getNumElements();
  llvm::APInt bits(length, 0);
  for (unsigned k = 0; k < length; ++k)
    bits.setBitVal(k, mask->getAggregateElement(k)->isOneValue());
  llvm::IRBuilder<> b(&function.getEntryBlock().front());
  llvm::Value* slot = b.CreateAlloca(b.getIntNTy(length));
  b.CreateStore(b.getInt(bits), slot, /*isVolatile=*/true);
  return b.CreateBitCast(b.CreateLoad(b.getIntNTy(length), slot, /*isVolatile=*/true),
                         mask->getType());
}

}  // namespace

void hide_store_masks(llvm::Module& module) {
  std::map<std::pair<llvm::Function*, llvm::Constant*>, llvm::Value*> hidden;
  for (llvm::Function& intrinsic : module) {
    if (intrinsic.getIntrinsicID() != llvm::Intrinsic::masked_store ||
        !intrinsic.getArg(0)->getType()->isIntOrIntVectorTy()) {
      continue;
    }
    for (llvm::User* user : intrinsic.users()) {
      auto* store = llvm::cast<llvm::CallInst>(user);
      llvm::Use& operand = store->getArgOperandUse(store->arg_size() - 1);
      auto* mask = llvm::dyn_cast<llvm::Constant>(operand.get());
      if (mask == nullptr) continue;
      llvm::Value*& read = hidden[{store->getFunction(), mask}];
      if (read == nullptr) read = read_at_entry(*store->getFunction(), mask);
      operand.set(read);
    }
  }
}

}  // namespace taichi_like::codegen::x86
