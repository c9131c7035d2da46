#include "codegen/llvm/reports.h"

#include <cstddef>

#include "codegen/errors.h"

namespace taichi_like::codegen {

using namespace ir;

void emit_report(Emission& e, std::uint32_t message, Ids values) {
  llvm::IRBuilder<>& b = e.b;
  ensure(e.lanes.width() == 1, "reports need scalar code");
  ValueList words;
  for (const Id value : values) {
    Value* bits = b.CreateBitCast(e.scalar(value), b.getIntNTy(bit_width(e.m.type(value))));
    words.push_back(b.CreateZExt(bits, b.getInt64Ty()));
  }
  const auto write_words = [&](Value* address) {
    for (std::size_t k = 0; k < words.size(); ++k) {
      b.CreateStore(words[k], b.CreateConstGEP1_64(b.getInt64Ty(), address, k));
    }
  };
  Value* channel = e.pointer_word(abi::kMessagesWord);
  if (e.unit.target.gpu) {
    const bool fails = e.m.signature.messages[message].kind == Message::Kind::Failure;
    const auto member = [&](std::size_t offset) {
      return b.CreatePtrAdd(channel, b.getInt64(offset));
    };
    const auto claim = [&](std::size_t counter, std::size_t amount) {
      return b.CreateAtomicRMW(llvm::AtomicRMWInst::Add, member(counter), b.getInt64(amount), {},
                               llvm::AtomicOrdering::Monotonic);
    };
    words.insert(words.begin(), b.getInt64(message + 1));
    if (fails) {
      when(b, b.CreateIsNull(claim(offsetof(abi::MessageLog, failures), 1)),
           [&] { write_words(member(offsetof(abi::MessageLog, first_failure))); });
    } else {
      Value* first = claim(offsetof(abi::MessageLog, used), words.size());
      when(b, b.CreateICmpULE(first, b.getInt64(abi::kLogWords - words.size())), [&] {
        write_words(b.CreateGEP(b.getInt64Ty(), member(sizeof(abi::MessageLog)), first));
      });
    }
  } else {
    Value* record = e.allocate(llvm::ArrayType::get(b.getInt64Ty(), words.size()));
    write_words(record);
    auto* type =
        llvm::FunctionType::get(b.getVoidTy(), {b.getPtrTy(), b.getInt32Ty(), b.getPtrTy()}, false);
    b.CreateCall(type, b.CreateLoad(b.getPtrTy(), channel), {channel, b.getInt32(message), record});
  }
  if (e.m.signature.messages[message].kind != Message::Kind::Failure) return;
  b.CreateBr(e.finish);
  b.SetInsertPoint(new_block(b, "failed"));
}

}  // namespace taichi_like::codegen
