#include "codegen/targets/cpu/interruptions.h"

#include <llvm/IR/Module.h>

#include <algorithm>
#include <cstddef>
#include <set>

#include "codegen/analysis/row_walks.h"
#include "codegen/targets/cpu/costs.h"

namespace taichi_like::codegen::cpu {

using namespace ir;

namespace {

constexpr Id kMaxUnpolledSize = 300;

// Whether some access moves on through its buffer in each iteration.
bool walks_memory(const Module& m, Id loop) {
  if (m[loop].ref - loop > kMaxUnpolledSize) return false;
  std::set<Id> advancing{Module::argument(loop, 0)};
  const auto advances = [&](Id id) { return advancing.contains(id); };
  for (Id id = loop + 1; id < m[loop].ref; ++id) {
    const Op op = m.op(id);
    if (is_access(op) && advances(m.operand(id, 0))) return true;
    if ((op == Op::Add || op == Op::Sub || op == Op::Mul || op == Op::Cast) &&
        std::ranges::any_of(m.operands(id), advances))
      advancing.insert(id);
  }
  return false;
}

// Whether this is a leaf loop that is short, or bounded by the size of memory. Such a loop does not
// poll, since the call would cost it registers, and stop LLVM from vectorising it.
bool is_unpolled(const Emission& e, Id loop) {
  const Module& m = e.m;
  return is_innermost_for(m, loop) &&
         (constant_trips(m, loop).value_or(kMaxUnpolledTrips + 1) <= kMaxUnpolledTrips ||
          walks_memory(m, loop));
}

// Asks the host whether to stop. It saves the integer registers itself, so that its callers need
// not spill.
llvm::Function* asking_function(llvm::Module& module) {
  constexpr const char* kName = "is_interrupted";
  if (llvm::Function* known = module.getFunction(kName)) return known;
  llvm::IRBuilder<> b(module.getContext());
  auto* type = llvm::FunctionType::get(b.getInt8Ty(), {b.getPtrTy()}, false);
  auto* function = llvm::Function::Create(type, llvm::Function::InternalLinkage, kName, module);
  function->setCallingConv(llvm::CallingConv::PreserveMost);
  function->setDoesNotThrow();
  b.SetInsertPoint(llvm::BasicBlock::Create(b.getContext(), "entry", function));
  Value* sink = function->getArg(0);
  Value* ask = b.CreateLoad(
      b.getPtrTy(), b.CreatePtrAdd(sink, b.getInt64(offsetof(abi::MessageSink, is_interrupted))));
  b.CreateRet(b.CreateCall(type, ask, {sink}));
  return function;
}

}  // namespace

Interruptions::Interruptions(Emission& e) {
  const Id loop = e.task.loop;
  if (loop == kNoId || e.m.plan(e.task.task).serial || constant_trips(e.m, loop) == 1)
    budget_ = e.allocate(e.b.getInt64Ty(), e.b.getInt64(kIterationsBetweenPolls));
}

void Interruptions::poll(Emission& e, Id region) const {
  if (budget_ == nullptr || is_unpolled(e, region)) return;
  llvm::IRBuilder<>& b = e.b;
  Value* left = b.CreateSub(b.CreateLoad(b.getInt64Ty(), budget_), b.getInt64(1));
  b.CreateStore(left, budget_);
  when_rarely(b, b.CreateICmpSLT(left, b.getInt64(0)), [&] {
    b.CreateStore(b.getInt64(kIterationsBetweenPolls), budget_);
    llvm::CallInst* answer =
        b.CreateCall(asking_function(e.unit.module), {e.pointer_word(abi::kMessagesWord)});
    answer->setCallingConv(llvm::CallingConv::PreserveMost);
    answer->addFnAttr(llvm::Attribute::Cold);
    answer->setOnlyAccessesInaccessibleMemory();  // so that LLVM still hoists loads
    llvm::BasicBlock* goes_on = new_block(b, "uninterrupted");
    b.CreateCondBr(b.CreateIsNotNull(answer), e.finish, goes_on);
    b.SetInsertPoint(goes_on);
  });
}

void Interruptions::count_iterations(Emission& e, Id loop) const {
  if (budget_ == nullptr || !is_unpolled(e, loop) || e.variance.diverges(loop)) return;
  const auto bound = [&](int k) {
    return e.b.CreateSExt(e.scalar(e.m.operand(loop, k)), e.b.getInt64Ty());
  };
  Value* left =
      e.b.CreateSub(e.b.CreateLoad(e.b.getInt64Ty(), budget_),
                    e.b.CreateBinaryIntrinsic(llvm::Intrinsic::smax,
                                              e.b.CreateSub(bound(1), bound(0)), e.b.getInt64(0)));
  e.b.CreateStore(left, budget_);
}

}  // namespace taichi_like::codegen::cpu
