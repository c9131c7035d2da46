#include "codegen/llvm/lanes.h"

#include <llvm/IR/MDBuilder.h>

#include "codegen/llvm/shuffles.h"

namespace taichi_like::codegen {

using ir::Type;

llvm::Type* Lanes::scalar_type(Type type) const {
  if (type == Type::F16) return b_.getHalfTy();
  if (type == Type::F32) return b_.getFloatTy();
  return type == Type::F64 ? b_.getDoubleTy() : b_.getIntNTy(bit_width(type));
}

llvm::Type* Lanes::memory_type(Type type) const {
  return scalar_type(type == Type::U1 ? Type::U8 : type);
}

llvm::Type* Lanes::vector_of(llvm::Type* scalar) const {
  return width_ == 1 ? scalar : llvm::FixedVectorType::get(scalar, width_);
}

llvm::Constant* Lanes::constant(ir::Constant value) const {
  return llvm::ConstantExpr::getBitCast(b_.getIntN(bit_width(value.type), value.bits),
                                        scalar_type(value.type));
}

Value* Lanes::splat(Value* scalar) const {
  if (width_ == 1) return scalar;
  if (!mask_registers_ && scalar->getType()->isIntegerTy(1)) {
    scalar = b_.CreateSExt(scalar, b_.getIntNTy(truth_bits()));
  }
  return b_.CreateVectorSplat(width_, scalar);
}

Value* Lanes::iota(llvm::Type* type) const {
  llvm::SmallVector<llvm::Constant*, 32> steps;
  for (int lane = 0; lane < width_; ++lane) steps.push_back(llvm::ConstantInt::get(type, lane));
  return llvm::ConstantVector::get(steps);
}

Value* Lanes::to_bits(Value* truth) const {
  if (truth->getType()->isIntOrIntVectorTy(1)) return truth;
  return b_.CreateICmpSLT(truth, llvm::Constant::getNullValue(truth->getType()));
}

Value* Lanes::from_bits(Value* bits) const {
  llvm::Type* type = bits->getType();
  if (mask_registers_ || !type->isVectorTy() || !type->isIntOrIntVectorTy(1)) return bits;
  return b_.CreateSExt(bits, type->getWithNewBitWidth(truth_bits()));
}

Value* Lanes::to_memory(Type type, Value* value) const {
  if (type != Type::U1) return value;
  return b_.CreateZExt(to_bits(value), value->getType()->getWithNewBitWidth(8));
}

Value* Lanes::from_memory(Type type, Value* stored) const {
  return type == Type::U1 ? from_bits(b_.CreateIsNotNull(stored)) : stored;
}

Value* Lanes::both(Value* mask, Value* truth) const {
  return mask == nullptr ? truth : b_.CreateAnd(mask, truth);
}

Value* Lanes::choose(Value* mask, Value* live, Value* dead) const {
  return mask == nullptr ? live : b_.CreateSelect(to_bits(mask), live, dead);
}

Value* Lanes::packed(Value* mask) const {
  Value* bits = to_bits(mask == nullptr ? all_lanes() : mask);
  return b_.CreateZExt(b_.CreateBitCast(bits, b_.getIntNTy(width_)), b_.getInt32Ty());
}

Value* Lanes::any(Value* mask) const {
  constexpr int kOneRegister = 8;
  int length = width_;
  while (!mask_registers_ && length > kOneRegister) {
    length /= 2;
    Value* low = slice(b_, mask, 0, length);
    mask = b_.CreateOr(low, slice(b_, mask, length, length));
  }
  return b_.CreateIsNotNull(b_.CreateBitCast(to_bits(mask), b_.getIntNTy(length)));
}

Value* Lanes::all(Value* mask) const {
  llvm::Type* word = b_.getIntNTy(width_);
  return b_.CreateICmpEQ(b_.CreateBitCast(to_bits(mask), word),
                         llvm::Constant::getAllOnesValue(word));
}

Value* Lanes::first_live(Value* mask) const {
  return b_.CreateBinaryIntrinsic(llvm::Intrinsic::cttz, packed(mask), b_.getTrue());
}

Value* Lanes::last_live(Value* mask) const {
  if (mask == nullptr) return b_.getInt32(width_ - 1);
  return b_.CreateSub(b_.getInt32(31),
                      b_.CreateBinaryIntrinsic(llvm::Intrinsic::ctlz, packed(mask), b_.getTrue()));
}

ValueList zeros_like(const ValueList& values) {
  ValueList zeros;
  for (const Value* value : values) zeros.push_back(llvm::Constant::getNullValue(value->getType()));
  return zeros;
}

llvm::BasicBlock* new_block(llvm::IRBuilder<>& b, const char* name) {
  return llvm::BasicBlock::Create(b.getContext(), name, b.GetInsertBlock()->getParent());
}

ValueList branch(llvm::IRBuilder<>& b, Value* condition, Producer if_true, Producer if_false) {
  llvm::BasicBlock* yes = new_block(b, "then");
  llvm::BasicBlock* no = new_block(b, "else");
  llvm::BasicBlock* join = new_block(b, "join");
  b.CreateCondBr(condition, yes, no);
  const auto run = [&](llvm::BasicBlock*& block, Producer side) {
    b.SetInsertPoint(block);
    ValueList values = side();
    block = b.GetInsertBlock();
    b.CreateBr(join);
    return values;
  };
  ValueList values = run(yes, if_true);
  const ValueList others = run(no, if_false);
  b.SetInsertPoint(join);
  for (std::size_t k = 0; k < values.size(); ++k) {
    llvm::PHINode* phi = b.CreatePHI(values[k]->getType(), 2);
    phi->addIncoming(values[k], yes);
    phi->addIncoming(others[k], no);
    values[k] = phi;
  }
  return values;
}

void when(llvm::IRBuilder<>& b, Value* condition, llvm::function_ref<void()> body) {
  llvm::BasicBlock* inside = new_block(b, "when");
  llvm::BasicBlock* after = new_block(b, "after");
  b.CreateCondBr(condition, inside, after);
  b.SetInsertPoint(inside);
  body();
  b.CreateBr(after);
  b.SetInsertPoint(after);
}

void when_rarely(llvm::IRBuilder<>& b, Value* condition, llvm::function_ref<void()> body) {
  llvm::BasicBlock* before = b.GetInsertBlock();
  when(b, condition, body);
  expect(before, false);
}

void expect(llvm::BasicBlock* block, bool condition) {
  llvm::MDBuilder metadata(block->getContext());
  block->getTerminator()->setMetadata(
      llvm::LLVMContext::MD_prof,
      condition ? metadata.createLikelyBranchWeights() : metadata.createUnlikelyBranchWeights());
}

ValueList each_lane(llvm::IRBuilder<>& b, Value* live, const ValueList& carried,
                    llvm::function_ref<ValueList(Value*, const ValueList&)> body) {
  llvm::BasicBlock* before = b.GetInsertBlock();
  llvm::BasicBlock* loop = new_block(b, "each_lane");
  b.CreateBr(loop);
  b.SetInsertPoint(loop);
  const auto carry = [&](Value* initial) {
    llvm::PHINode* phi = b.CreatePHI(initial->getType(), 2);
    phi->addIncoming(initial, before);
    return phi;
  };
  llvm::PHINode* left = carry(live);
  ValueList phis;
  for (Value* value : carried) phis.push_back(carry(value));
  ValueList nexts = body(b.CreateBinaryIntrinsic(llvm::Intrinsic::cttz, left, b.getTrue()), phis);
  for (std::size_t k = 0; k < phis.size(); ++k)
    llvm::cast<llvm::PHINode>(phis[k])->addIncoming(nexts[k], b.GetInsertBlock());
  Value* rest = b.CreateAnd(left, b.CreateSub(left, b.getInt32(1)));
  left->addIncoming(rest, b.GetInsertBlock());
  llvm::BasicBlock* done = new_block(b, "lanes_done");
  b.CreateCondBr(b.CreateIsNotNull(rest), loop, done);
  b.SetInsertPoint(done);
  return nexts;
}

void count(llvm::IRBuilder<>& b, Value* begin, Value* end, Value* step,
           llvm::function_ref<void(Value*)> body) {
  llvm::BasicBlock* before = b.GetInsertBlock();
  llvm::BasicBlock* loop = new_block(b, "count");
  llvm::BasicBlock* after = new_block(b, "counted");
  b.CreateCondBr(b.CreateICmpSLT(begin, end), loop, after);
  b.SetInsertPoint(loop);
  llvm::PHINode* counter = b.CreatePHI(begin->getType(), 2);
  counter->addIncoming(begin, before);
  body(counter);
  Value* next = b.CreateNSWAdd(counter, step);
  counter->addIncoming(next, b.GetInsertBlock());
  b.CreateCondBr(b.CreateICmpSLT(next, end), loop, after);
  b.SetInsertPoint(after);
}

}  // namespace taichi_like::codegen
