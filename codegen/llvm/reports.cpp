#include "codegen/llvm/reports.h"

namespace taichi_like::codegen {

using namespace ir;

namespace {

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

void post(Emission& e, std::uint32_t message, Ids values, Value* lane) {
  e.hooks.post(e, message, words_of(e, values, lane), lane);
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

Value* word_at(llvm::IRBuilder<>& b, Value* address, std::size_t k) {
  return b.CreateConstGEP1_64(b.getInt64Ty(), address, k);
}

void write_words(llvm::IRBuilder<>& b, Value* address, const ValueList& words) {
  for (std::size_t k = 0; k < words.size(); ++k)
    b.CreateStore(words[k], word_at(b, address, k), /*isVolatile=*/true);
}

}  // namespace taichi_like::codegen
