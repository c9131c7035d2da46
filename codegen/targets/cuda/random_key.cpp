#include "codegen/targets/cuda/random_key.h"

namespace taichi_like::codegen::cuda {

void emit_random_key(Emission& e) {
  llvm::IRBuilder<>& b = e.b;
  for (ir::Id id = 0; id < e.m.size(); ++id) {
    if (e.m.op(id) != ir::Op::Entropy) continue;
    Value* given = e.word(abi::kRandomKeyWord, b.getInt64Ty());
    Value* counter = e.pointer_word(abi::kRandomCounterWord);
    const auto from_counter = [&] {
      Value* key = b.CreateAdd(b.CreateLoad(b.getInt64Ty(), counter), given);
      key = b.CreateAdd(key, b.getInt64(abi::kKeyIncrement));
      for (const auto [shift, factor] : abi::kKeyRounds) {
        key = b.CreateMul(b.CreateXor(key, b.CreateLShr(key, shift)), b.getInt64(factor));
      }
      return ValueList{key};
    };
    e.define(
        id,
        branch(b, b.CreateIsNull(counter), [&] { return ValueList{given}; }, from_counter).front());
  }
}

}  // namespace taichi_like::codegen::cuda
