#include "codegen/targets/cuda/message_log.h"

#include <cstddef>

#include "codegen/llvm/reports.h"

namespace taichi_like::codegen::cuda {

void post_to_log(Emission& e, std::uint32_t message, ValueList words) {
  llvm::IRBuilder<>& b = e.b;
  Value* log = e.pointer_word(abi::kMessagesWord);
  const auto member = [&](std::size_t offset) { return b.CreatePtrAdd(log, b.getInt64(offset)); };
  const auto address = [&](std::size_t offset) {
    return b.CreateLoad(log->getType(), member(offset));
  };
  const auto claim = [&](std::size_t counter, std::size_t amount) {
    return b.CreateAtomicRMW(llvm::AtomicRMWInst::Add, member(counter), b.getInt64(amount), {},
                             llvm::AtomicOrdering::Monotonic);
  };
  // A write to host memory is slow, so only the first record of each kind sets the doorbell flag.
  const auto ring = [&] {
    write_words(b, address(offsetof(abi::MessageLog, doorbell)), {b.getInt64(1)});
  };
  words.insert(words.begin(),
               b.CreateAdd(e.word(abi::kReporterWord, b.getInt64Ty()), b.getInt64(message + 1)));
  if (e.m.signature.messages[message].kind != ir::Message::Kind::Print) {
    return when(b, b.CreateIsNull(claim(offsetof(abi::MessageLog, failures), 1)), [&] {
      write_words(b, member(offsetof(abi::MessageLog, first_failure)), words);
      ring();
    });
  }
  Value* first = claim(offsetof(abi::MessageLog, used), words.size());
  when(b, b.CreateICmpULE(first, b.getInt64(abi::kLogWords - words.size())), [&] {
    write_words(b, b.CreateGEP(b.getInt64Ty(), address(offsetof(abi::MessageLog, prints)), first),
                words);
  });
  when(b, b.CreateIsNull(first), ring);
}

}  // namespace taichi_like::codegen::cuda
