#include "codegen/llvm/interruptions.h"

#include <cstddef>

#include "codegen/analysis/row_walks.h"

namespace taichi_like::codegen {

using namespace ir;

namespace {

constexpr std::int64_t kBudget = 1 << 16;
constexpr std::int64_t kFewTrips = 1 << 10;

// Such a loop is short, or bounded by the size of memory, and a call would cost it its vectors.
bool is_left_alone(const Emission& e, Id loop) {
  const Module& m = e.m;
  return m.op(loop) == Op::For && !has_op(m, loop, Op::For) && !has_op(m, loop, Op::While) &&
         (constant_trips(m, loop).value_or(kFewTrips + 1) <= kFewTrips ||
          has_walking_loop(m, loop));
}

void poll(Emission& e) {
  llvm::IRBuilder<>& b = e.b;
  Value* left = b.CreateSub(b.CreateLoad(b.getInt64Ty(), e.budget), b.getInt64(1));
  b.CreateStore(left, e.budget);
  when_rarely(b, b.CreateICmpSLT(left, b.getInt64(0)), [&] {
    b.CreateStore(b.getInt64(kBudget), e.budget);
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

}  // namespace

void allow_interruptions(Emission& e) {
  const Id loop = e.task.loop;
  if (loop == kNoId || e.m.plan(e.task.task).serial || constant_trips(e.m, loop) == 1)
    e.budget = e.allocate(e.b.getInt64Ty(), e.b.getInt64(kBudget));
}

void poll_in(Emission& e, Id region) {
  if (e.budget != nullptr && !is_left_alone(e, region)) poll(e);
}

void count_iterations(Emission& e, Id loop) {
  if (e.budget == nullptr || !is_left_alone(e, loop) || e.variance.diverges(loop)) return;
  const auto bound = [&](int k) {
    return e.b.CreateSExt(e.scalar(e.m.operand(loop, k)), e.b.getInt64Ty());
  };
  Value* left =
      e.b.CreateSub(e.b.CreateLoad(e.b.getInt64Ty(), e.budget),
                    e.b.CreateBinaryIntrinsic(llvm::Intrinsic::smax,
                                              e.b.CreateSub(bound(1), bound(0)), e.b.getInt64(0)));
  e.b.CreateStore(left, e.budget);
}

}  // namespace taichi_like::codegen
