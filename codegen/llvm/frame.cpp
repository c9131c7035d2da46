#include "codegen/llvm/frame.h"

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/Transforms/Utils/Local.h>

#include <algorithm>
#include <vector>

namespace taichi_like::codegen {
namespace {

constexpr std::size_t kManyValues = 64;

// A phi reads its operand at the end of the block that it comes from.
llvm::Instruction* reader_of(const llvm::Use& use) {
  auto* user = llvm::cast<llvm::Instruction>(use.getUser());
  const auto* phi = llvm::dyn_cast<llvm::PHINode>(user);
  return phi == nullptr ? user : phi->getIncomingBlock(use)->getTerminator();
}

bool is_used_far_away(const llvm::Instruction& value, AreApart are_apart) {
  return llvm::any_of(value.uses(), [&](const llvm::Use& use) {
    return are_apart(value.getParent(), reader_of(use)->getParent());
  });
}

bool comes_from_far_away(const llvm::Instruction& value, AreApart are_apart) {
  const auto* phi = llvm::dyn_cast<llvm::PHINode>(&value);
  return phi != nullptr && llvm::any_of(phi->blocks(), [&](const llvm::BasicBlock* source) {
           return are_apart(source, phi->getParent());
         });
}

std::vector<llvm::Instruction*> find_all(llvm::Function& function,
                                         bool (*is_far)(const llvm::Instruction&, AreApart),
                                         AreApart are_apart) {
  std::vector<llvm::Instruction*> found;
  for (llvm::Instruction& at : llvm::instructions(function)) {
    if (is_far(at, are_apart)) found.push_back(&at);
  }
  return found;
}

// Merges variables into one alloca. Each use computes its own address, to keep live ranges short.
void join_variables(llvm::Function& function, const std::vector<llvm::AllocaInst*>& variables) {
  const llvm::DataLayout& layout = function.getDataLayout();
  llvm::IRBuilder<> b(&function.getEntryBlock().front());
  llvm::AllocaInst* frame = b.CreateAlloca(b.getInt8Ty());
  std::uint64_t bytes = 0;
  for (llvm::AllocaInst* variable : variables) {
    bytes = llvm::alignTo(bytes, variable->getAlign());
    frame->setAlignment(std::max(frame->getAlign(), variable->getAlign()));
    for (llvm::Use& use : llvm::make_early_inc_range(variable->uses())) {
      b.SetInsertPoint(reader_of(use));
      use.set(b.CreateConstInBoundsGEP1_64(b.getInt8Ty(), frame, bytes));
    }
    bytes += variable->getAllocationSize(layout).value_or(llvm::TypeSize::getZero());
    variable->eraseFromParent();
  }
  frame->setAllocatedType(llvm::ArrayType::get(b.getInt8Ty(), bytes));
}

}  // namespace

void move_far_values_to_frame(llvm::Function& function, AreApart are_apart) {
  const auto phis = find_all(function, comes_from_far_away, are_apart);
  if (phis.size() + find_all(function, is_used_far_away, are_apart).size() < kManyValues) return;

  std::vector<llvm::AllocaInst*> variables;
  for (llvm::Instruction* phi : phis) llvm::DemotePHIToStack(llvm::cast<llvm::PHINode>(phi));
  for (llvm::Instruction* value : find_all(function, is_used_far_away, are_apart)) {
    auto* variable = llvm::dyn_cast<llvm::AllocaInst>(value);
    variables.push_back(variable != nullptr ? variable : llvm::DemoteRegToStack(*value));
  }
  join_variables(function, variables);
}

}  // namespace taichi_like::codegen
