#include "codegen/targets/cuda/block_tables.h"

#include "codegen/targets/cuda/thread_block.h"

namespace taichi_like::codegen::cuda {

using namespace ir;

void BlockTables::clear() {
  for (Id id = e_.task.task; id < e_.m[e_.task.task].ref; ++id) {
    const Instruction& at = e_.m[id];
    if (at.strategy != Strategy::Block || copies_.contains(at.ref)) continue;
    llvm::Type* type = e_.lanes.scalar_type(at.type);
    Value* copy = copies_[at.ref] = shared_array(e_, type, span_of(e_.m.buffer(at.ref)));
    for_each_entry(at.ref, [&](Value* k) {
      e_.b.CreateStore(llvm::Constant::getNullValue(type), e_.b.CreateGEP(type, copy, k));
    });
  }
  if (!copies_.empty()) wait_for_block(e_.b);
}

void BlockTables::for_each_entry(BufferId table, llvm::function_ref<void(Value*)> visit) {
  llvm::IRBuilder<>& b = e_.b;
  count(b, thread_in_block(b), b.getInt32(span_of(e_.m.buffer(table))),
        b.getInt32(e_.task.block_size), visit);
}

void BlockTables::add_at(BufferId table, Value* first, Value* offset, Value* value) {
  llvm::IRBuilder<>& b = e_.b;
  const bool is_real = value->getType()->isFloatingPointTy();
  const char* scope = first == copies_.at(table) ? "block" : "device";
  b.CreateAtomicRMW(is_real ? llvm::AtomicRMWInst::FAdd : llvm::AtomicRMWInst::Add,
                    b.CreateGEP(value->getType(), first, offset), value, {},
                    llvm::AtomicOrdering::Monotonic, b.getContext().getOrInsertSyncScopeID(scope));
}

void BlockTables::add(Id atomic, Value* offset, const ValueList& values) {
  const Access access = e_.m.access(atomic);
  const Buffer& table = e_.m.buffer(access.buffer);
  for (std::uint32_t k = 0; k < access.count; ++k) {
    Value* distance =
        llvm::ConstantInt::getSigned(offset->getType(), e_.m.integer(access.component).value_or(0) +
                                                            (k * table.component_stride));
    add_at(access.buffer, copies_.at(access.buffer), e_.b.CreateAdd(offset, distance), values[k]);
  }
}

void BlockTables::add(Id atomic) {
  llvm::IRBuilder<>& b = e_.b;
  const Access access = e_.m.access(atomic);
  const auto in_lane = [&](Value* vector, int lane) {
    return e_.lanes.width() == 1 ? vector : b.CreateExtractElement(vector, lane);
  };
  for (int lane = 0; lane < e_.lanes.width(); ++lane) {
    when(b, e_.mask == nullptr ? b.getTrue() : in_lane(e_.mask, lane), [&] {
      ValueList values;
      for (const Id value : access.values) values.push_back(in_lane(e_.vector(value), lane));
      add(atomic, in_lane(e_.vector(access.indices.front()), lane), values);
    });
  }
}

void BlockTables::flush() {
  llvm::IRBuilder<>& b = e_.b;
  if (!copies_.empty()) wait_for_block(b);
  for (const auto& [table, copy] : copies_) {
    llvm::Type* type = e_.lanes.scalar_type(e_.m.buffer(table).type);
    for_each_entry(table, [&](Value* k) {
      Value* sum = b.CreateLoad(type, b.CreateGEP(type, copy, k));
      Value* bits = b.CreateBitCast(sum, b.getIntNTy(type->getScalarSizeInBits()));
      when(b, b.CreateIsNotNull(bits), [&] { add_at(table, e_.base(table), k, sum); });
    });
  }
}

}  // namespace taichi_like::codegen::cuda
