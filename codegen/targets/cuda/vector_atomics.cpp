#include "codegen/targets/cuda/vector_atomics.h"

#include <llvm/IR/InlineAsm.h>

namespace taichi_like::codegen::cuda {
namespace {

using namespace ir;

constexpr int kQuad = 4;

void add_vector(llvm::IRBuilder<>& b, Value* address, llvm::ArrayRef<Value*> values) {
  ValueList operands{address};
  operands.append(values.begin(), values.end());
  llvm::SmallVector<llvm::Type*> types;
  for (const Value* operand : operands) types.push_back(operand->getType());
  const bool pair = values.size() == 2;
  b.CreateCall(llvm::InlineAsm::get(llvm::FunctionType::get(b.getVoidTy(), types, false),
                                    pair ? "red.global.add.v2.f32 [$0], {$1, $2};"
                                         : "red.global.add.v4.f32 [$0], {$1, $2, $3, $4};",
                                    pair ? "l,f,f,~{memory}" : "l,f,f,f,f,~{memory}", true),
               operands);
}

// Shifts the values into the aligned groups of four that they overlap, and pads those with -0.
void add_unaligned_run(llvm::IRBuilder<>& b, Value* address, ValueList values) {
  const auto count = static_cast<int>(values.size());
  Value* nothing = llvm::ConstantFP::getNegativeZero(b.getFloatTy());
  Value* skew = b.CreateAnd(b.CreatePtrToInt(address, b.getInt32Ty()), kAlignedBytes - 1);
  values.resize(llvm::alignTo(count + kQuad - 1, kQuad), nothing);
  for (const int step : {1, 2}) {
    Value* slides = b.CreateIsNotNull(b.CreateAnd(skew, step * sizeof(float)));
    for (int k = static_cast<int>(values.size()) - 1; k >= 0; --k) {
      values[k] = b.CreateSelect(slides, k < step ? nothing : values[k - step], values[k]);
    }
  }
  Value* first = b.CreatePtrAdd(address, b.CreateNeg(b.CreateZExt(skew, b.getInt64Ty())));
  for (int k = 0; k < static_cast<int>(values.size()); k += kQuad) {
    const auto add = [&] {
      add_vector(b, b.CreateConstGEP1_64(b.getFloatTy(), first, k),
                 llvm::ArrayRef(values).slice(k, kQuad));
    };
    k < count ? add()
              : when(b, b.CreateICmpUGT(skew, b.getInt32((k - count) * sizeof(float))), add);
  }
}

}  // namespace

bool add_as_vectors(Emission& e, Id atomic, const Place& place, const ValueList& values) {
  const int count = place.count();
  if (!e.capabilities.vector_atomics || e.m[atomic].combine != Op::Add ||
      e.m.type(atomic) != Type::F32 || count == 1 ||
      e.m.buffer(place.buffer()).kind == BufferKind::Shared) {
    return false;
  }
  const int length = count % kQuad == 0 ? kQuad : 2;
  const bool aligned =
      (length == kQuad || count == 2) && place.alignment() >= length * sizeof(float);
  if (!aligned && !is_whole_quads(e.m.buffer(e.m[atomic].ref))) return false;
  if (!aligned) add_unaligned_run(e.b, place.address(), values);
  for (int k = 0; aligned && k < count; k += length) {
    add_vector(e.b, place.part(k, length).address(), llvm::ArrayRef(values).slice(k, length));
  }
  return true;
}

}  // namespace taichi_like::codegen::cuda
