#include "codegen/targets/cpu/interruptions.h"

#include <cstddef>

#include "codegen/analysis/row_walks.h"
#include "codegen/targets/cpu/costs.h"

namespace taichi_like::codegen::cpu {

using namespace ir;

namespace {

// Whether this is a leaf loop that is short, or bounded by the size of memory. Such a loop does not
// poll, since the call would stop LLVM from vectorising it.
bool is_unpolled(const Emission& e, Id loop) {
  const Module& m = e.m;
  return m.op(loop) == Op::For && !has_op(m, loop, Op::For) && !has_op(m, loop, Op::While) &&
         (constant_trips(m, loop).value_or(kMaxUnpolledTrips + 1) <= kMaxUnpolledTrips ||
          has_walking_loop(m, loop));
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
    Value* sink = e.pointer_word(abi::kMessagesWord);
    Value* ask = b.CreateLoad(
        b.getPtrTy(), b.CreatePtrAdd(sink, b.getInt64(offsetof(abi::MessageSink, is_interrupted))));
    llvm::CallInst* answer =
        b.CreateCall(llvm::FunctionType::get(b.getInt8Ty(), {b.getPtrTy()}, false), ask, {sink});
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
