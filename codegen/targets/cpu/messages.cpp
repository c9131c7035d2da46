#include "codegen/targets/cpu/messages.h"

#include <algorithm>

#include "codegen/llvm/reports.h"

namespace taichi_like::codegen::cpu {
namespace {

using namespace ir;

// A stored fault holds its message's number plus one, its iteration number, and its values.
constexpr int kFaultHeader = 2;

Value* position_of(Emission& e, Value* lane) {
  return e.b.CreateAdd(e.position, e.b.CreateZExt(lane, e.b.getInt64Ty()));
}

void post_to_sink(Emission& e, Value* message, Value* words, Value* position) {
  llvm::IRBuilder<>& b = e.b;
  Value* sink = e.pointer_word(abi::kMessagesWord);
  auto* type = llvm::FunctionType::get(
      b.getVoidTy(), {b.getPtrTy(), b.getInt32Ty(), b.getPtrTy(), b.getInt64Ty()}, false);
  b.CreateCall(type, b.CreateLoad(b.getPtrTy(), sink), {sink, message, words, position})
      ->addFnAttr(llvm::Attribute::Cold);
}

}  // namespace

Messages::Messages(Emission& e) {
  std::uint32_t most = 0;
  for (Id id = e.task.task; id < e.m[e.task.task].ref; ++id) {
    if (e.m.op(id) == Op::Check) most = std::max(most, e.m[id].operand_count);
  }
  if (most == 0) return;
  fault_ = e.allocate(llvm::ArrayType::get(e.b.getInt64Ty(), kFaultHeader + most), e.b.getInt64(0));
}

void Messages::post(Emission& e, std::uint32_t message, ValueList words, Value* lane) const {
  llvm::IRBuilder<>& b = e.b;
  if (e.m.signature.messages[message].kind == Message::Kind::Fault) {
    words.insert(words.begin(), {b.getInt64(message + 1), position_of(e, lane)});
    Value* kept = b.CreateLoad(b.getInt64Ty(), fault_, /*isVolatile=*/true);
    return when(b, b.CreateIsNull(kept), [&] { write_words(b, fault_, words); });
  }
  Value* record = e.allocate(llvm::ArrayType::get(b.getInt64Ty(), words.size()));
  write_words(b, record, words);
  post_to_sink(e, b.getInt32(message), record, position_of(e, lane));
}

void Messages::post_kept_fault(Emission& e) const {
  if (fault_ == nullptr) return;
  llvm::IRBuilder<>& b = e.b;
  Value* kept = b.CreateLoad(b.getInt64Ty(), fault_, /*isVolatile=*/true);
  when_rarely(b, b.CreateIsNotNull(kept), [&] {
    post_to_sink(e, b.CreateTrunc(b.CreateSub(kept, b.getInt64(1)), b.getInt32Ty()),
                 word_at(b, fault_, kFaultHeader),
                 b.CreateLoad(b.getInt64Ty(), word_at(b, fault_, 1)));
  });
}

}  // namespace taichi_like::codegen::cpu
