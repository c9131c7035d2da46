#include "codegen/llvm/reports.h"

#include <algorithm>
#include <cstddef>

namespace taichi_like::codegen {

using namespace ir;

namespace {

// A kept fault is its message's number plus one, its position, and its values.
constexpr int kFaultHeader = 2;

ValueList words_of(Emission& e, Ids values, Value* lane) {
  llvm::IRBuilder<>& b = e.b;
  ValueList words;
  for (const Id id : values) {
    Value* value = e.lanes.to_memory(e.m.type(id), e.shaped_like(id, id));
    if (value->getType()->isVectorTy()) value = b.CreateExtractElement(value, lane);
    value = b.CreateBitCast(value, b.getIntNTy(value->getType()->getScalarSizeInBits()));
    words.push_back(b.CreateZExt(value, b.getInt64Ty()));
  }
  return words;
}

Value* word_at(llvm::IRBuilder<>& b, Value* address, std::size_t k) {
  return b.CreateConstGEP1_64(b.getInt64Ty(), address, k);
}

// Volatile, or LLVM would carry a kept fault through the loop in registers.
void write_words(llvm::IRBuilder<>& b, Value* address, const ValueList& words) {
  for (std::size_t k = 0; k < words.size(); ++k)
    b.CreateStore(words[k], word_at(b, address, k), /*isVolatile=*/true);
}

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
  // A write to the host is slow, so only the first record of each kind rings.
  const auto ring = [&] {
    write_words(b, address(offsetof(abi::MessageLog, doorbell)), {b.getInt64(1)});
  };
  words.insert(words.begin(),
               b.CreateAdd(e.word(abi::kReporterWord, b.getInt64Ty()), b.getInt64(message + 1)));
  if (e.m.signature.messages[message].kind != Message::Kind::Print) {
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

void post(Emission& e, std::uint32_t message, Ids values, Value* lane) {
  llvm::IRBuilder<>& b = e.b;
  ValueList words = words_of(e, values, lane);
  if (e.unit.target.gpu) return post_to_log(e, message, words);
  if (e.m.signature.messages[message].kind == Message::Kind::Fault) {
    words.insert(words.begin(), {b.getInt64(message + 1), position_of(e, lane)});
    Value* kept = b.CreateLoad(b.getInt64Ty(), e.fault, /*isVolatile=*/true);
    return when(b, b.CreateIsNull(kept), [&] { write_words(b, e.fault, words); });
  }
  Value* record = e.allocate(llvm::ArrayType::get(b.getInt64Ty(), words.size()));
  write_words(b, record, words);
  post_to_sink(e, b.getInt32(message), record, position_of(e, lane));
}

Value* first_of(Emission& e, Value* mask) {
  return mask == nullptr ? e.b.getInt32(0) : e.lanes.first_live(mask);
}

}  // namespace

void emit_report(Emission& e, std::uint32_t message, Ids values) {
  llvm::IRBuilder<>& b = e.b;
  const bool fails = e.m.signature.messages[message].kind == Message::Kind::Failure;
  if (fails || e.lanes.width() == 1) {
    post(e, message, values, first_of(e, e.mask));
  } else {
    each_lane(b, e.lanes.packed(e.mask), {}, [&](Value* lane, const ValueList& /*carried*/) {
      post(e, message, values, lane);
      return ValueList{};
    });
  }
  if (!fails) return;
  b.CreateBr(e.finish);
  b.SetInsertPoint(new_block(b, "failed"));
}

void emit_check(Emission& e, Id id) {
  const Id holds = e.m.operand(id, 0);
  const bool is_uniform = e.variance.is_uniform(holds);
  Value* fails = e.b.CreateNot(e.shaped_like(holds, holds));
  Value* failing = is_uniform ? e.mask : e.lanes.both(e.mask, fails);
  when_rarely(e.b, is_uniform ? fails : e.lanes.any(failing),
              [&] { post(e, e.m[id].ref, e.m.operands(id).subspan(1), first_of(e, failing)); });
}

void reserve_fault(Emission& e) {
  std::uint32_t most = 0;
  for (Id id = e.task.task; id < e.m[e.task.task].ref; ++id) {
    if (e.m.op(id) == Op::Check) most = std::max(most, e.m[id].operand_count);
  }
  if (most == 0) return;
  e.fault =
      e.allocate(llvm::ArrayType::get(e.b.getInt64Ty(), kFaultHeader + most), e.b.getInt64(0));
}

void post_fault(Emission& e) {
  if (e.fault == nullptr) return;
  llvm::IRBuilder<>& b = e.b;
  Value* kept = b.CreateLoad(b.getInt64Ty(), e.fault, /*isVolatile=*/true);
  when_rarely(b, b.CreateIsNotNull(kept), [&] {
    post_to_sink(e, b.CreateTrunc(b.CreateSub(kept, b.getInt64(1)), b.getInt32Ty()),
                 word_at(b, e.fault, kFaultHeader),
                 b.CreateLoad(b.getInt64Ty(), word_at(b, e.fault, 1)));
  });
}

}  // namespace taichi_like::codegen
