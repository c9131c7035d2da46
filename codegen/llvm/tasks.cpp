#include "codegen/llvm/tasks.h"

#include <llvm/IR/Module.h>

namespace taichi_like::codegen {
namespace {

using namespace ir;

// How many iterations each lane is ahead of the first.
Value* lane_offsets(Emission& e, llvm::Type* type) {
  return e.b.CreateMul(e.lanes.iota(type),
                       e.lanes.splat(llvm::ConstantInt::get(type, e.task.block_size)));
}

}  // namespace

llvm::Function* declare_task(const Unit& unit, std::size_t index, llvm::FunctionType* type) {
  auto* function = llvm::Function::Create(type, llvm::GlobalValue::ExternalLinkage,
                                          unit.plan.symbols[index], unit.module);
  function->setDoesNotThrow();
  return function;
}

Value* extent_of(Emission& e, std::size_t axis) {
  const auto bound = [&](std::size_t k) {
    return e.b.CreateSExt(e.scalar(e.m.operand(e.task.loop, (2 * axis) + k)), e.b.getInt64Ty());
  };
  Value* begin = bound(0);
  Value* end = bound(1);
  return e.b.CreateSelect(e.b.CreateICmpSLT(begin, end), e.b.CreateSub(end, begin),
                          e.b.getInt64(0));
}

Value* tail_mask(Emission& e, Value* left) {
  Value* enough =
      llvm::ConstantInt::get(left->getType(), std::uint64_t{e.task.block_size} * e.lanes.width());
  left = e.b.CreateTrunc(e.b.CreateBinaryIntrinsic(llvm::Intrinsic::smin, left, enough),
                         e.b.getInt32Ty());
  return e.lanes.from_bits(
      e.b.CreateICmpSLT(lane_offsets(e, left->getType()), e.lanes.splat(left)));
}

void set_index(Emission& e, std::size_t axis, Value* distance) {
  const Id index = Module::argument(e.task.loop, axis);
  Value* begin = e.scalar(e.m.operand(e.task.loop, 2 * axis));
  Value* first = e.b.CreateAdd(begin, e.b.CreateZExtOrTrunc(distance, begin->getType()));
  e.define_first_lane(index, first);
  if (e.variance.is_uniform(index)) return;
  e.define(index, e.b.CreateAdd(e.lanes.splat(first), lane_offsets(e, first->getType())));
}

void emit_prologue(Emission& e, RegionEmitter& regions) {
  const Range body = e.m.first_region(e.task.task);
  regions.emit({body.begin, e.task.loop == kNoId ? body.end : e.task.loop});
}

}  // namespace taichi_like::codegen
