#include "codegen/llvm/emission.h"

#include <llvm/IR/MDBuilder.h>

#include <string>

#include "codegen/errors.h"

namespace taichi_like::codegen {

using namespace ir;

namespace {

llvm::BasicBlock* open_body(llvm::Function* function) {
  auto* entry = llvm::BasicBlock::Create(function->getContext(), "entry", function);
  auto* body = llvm::BasicBlock::Create(function->getContext(), "body", function);
  llvm::IRBuilder<>(entry).CreateBr(body);
  return body;
}

}  // namespace

Emission::Emission(const Unit& unit, const TaskLaunch& task, llvm::Function* function,
                   TaskHooks& hooks)
    : unit(unit),
      m(unit.m),
      task(task),
      capabilities(unit.target.capabilities()),
      costs(unit.target.costs()),
      hooks(hooks),
      b(open_body(function)),
      lanes(b, m.plan(task.task).lanes, capabilities.mask_registers),
      lane_loop(lanes.width() == 1 ? kNoId : task.loop),
      variance(m, lane_loop, task.block_size),
      position(b.getInt64(0)),
      finish(new_block(b, "finish")),
      function_(function),
      scalars_(m.size()),
      vectors_(m.size()),
      written_(written_buffers(m, task.task)) {}

Emission::Emission(Emission& parent, llvm::BasicBlock* block, Id loop)
    : unit(parent.unit),
      m(parent.m),
      task(parent.task),
      capabilities(parent.capabilities),
      costs(parent.costs),
      hooks(parent.hooks),
      b(block),
      lanes(b, loop == kNoId ? 1 : static_cast<int>(m.lanes(loop).width),
            parent.lanes.has_mask_registers()),
      lane_loop(loop),
      variance(m, loop),
      position(parent.position),
      finish(parent.finish),
      function_(parent.function_),
      parent_(&parent),
      scalars_(m.size()),
      vectors_(loop == kNoId ? 0 : m.size()),
      bases_(parent.bases_),
      written_(parent.written_) {}

Emission::Emission(Emission& parent, Value* lane)
    : Emission(parent, new_block(parent.b, "alone"), kNoId) {
  position = b.CreateAdd(position, b.CreateZExt(lane, b.getInt64Ty()));
  lane_ = lane;
  lane_entry_ = parent.b.CreateBr(b.GetInsertBlock());
}

Emission::Emission(Id loop, Emission& parent) : Emission(parent, parent.b.GetInsertBlock(), loop) {}

Value* Emission::extract_lane(Value* value, Type type) {
  if (!value->getType()->isVectorTy()) return value;
  llvm::IRBuilder<> entry(lane_entry_);
  Value* part = entry.CreateExtractElement(value, lane_);
  return type == Type::U1 ? entry.CreateIsNotNull(part) : part;
}

void Emission::spill(Id id) {
  Value* value = lanes.to_memory(m.type(id), shaped_like(id, id));
  b.CreateStore(value, spilled_[id] = allocate(value->getType()));
}

Value* Emission::inherit(Id id) {
  const Type type = m.type(id);
  if (const auto found = parent_->spilled_.find(id); found != parent_->spilled_.end()) {
    llvm::Type* stored = lanes.memory_type(type);
    Value* address = found->second;
    if (!parent_->variance.is_uniform(id)) address = b.CreateInBoundsGEP(stored, address, lane_);
    return lanes.from_memory(type, b.CreateLoad(stored, address));
  }
  llvm::IRBuilder<> entry(lane_entry_);
  Value*& part = scalars_[id];
  if (m.op(id) == Op::Local)
    return part = entry.CreateInBoundsGEP(lanes.memory_type(type), parent_->scalar(id), lane_);
  if (m.op(id) == Op::Argument && m[id].ref == parent_->lane_loop &&
      parent_->variance.stride(id) == 1)
    return part = entry.CreateAdd(parent_->scalar(id),
                                  entry.CreateZExt(lane_, lanes.scalar_type(type)));
  return part = extract_lane(parent_->shaped_like(id, id), type);
}

Value* Emission::scalar(Id id) {
  if (const auto found = variables_.find(id); found != variables_.end()) {
    return b.CreateLoad(found->second->getAllocatedType(), found->second);
  }
  if (scalars_[id] != nullptr) return scalars_[id];
  if (parent_ != nullptr) return lane_ != nullptr ? inherit(id) : parent_->scalar(id);
  ensure(is_ambient(m.op(id)), "a value is used before it is emitted");
  if (const auto constant = m.constant(id)) return scalars_[id] = lanes.constant(*constant);
  Value* stored = word(unit.plan.layout.word_of(m, id), lanes.memory_type(m.type(id)));
  return scalars_[id] = m.type(id) == Type::U1 ? at_entry().CreateIsNotNull(stored) : stored;
}

Value* Emission::vector(Id id) {
  return variance.is_uniform(id) ? lanes.splat(scalar(id)) : vectors_[id];
}

void Emission::define(Id id, Value* value) {
  (variance.is_uniform(id) ? scalars_ : vectors_)[id] = value;
  if (const auto found = variables_.find(id); found != variables_.end())
    b.CreateStore(value, found->second);
}

const Patterns& Emission::patterns(int length) {
  return patterns_.try_emplace(length, m, lane_loop, variance, length).first->second;
}

llvm::AllocaInst* Emission::variable(Id id) {
  llvm::AllocaInst*& variable = variables_[id];
  if (variable == nullptr) variable = allocate(lanes.scalar_type(m.type(id)));
  return variable;
}

ValueList Emission::shaped_for(Ids values, Id first_consumer) {
  ValueList shaped;
  for (const Id value : values) shaped.push_back(shaped_like(first_consumer++, value));
  return shaped;
}

void Emission::define_results(Id id, const ValueList& values) {
  for (std::size_t k = 0; k < values.size(); ++k) define(m.result(id, k), values[k]);
}

llvm::IRBuilder<> Emission::at_entry() const {
  return llvm::IRBuilder<>(function_->getEntryBlock().getTerminator());
}

Value* Emission::word(std::uint32_t index, llvm::Type* type) {
  llvm::IRBuilder<> entry = at_entry();
  Value* address =
      entry.CreateConstInBoundsGEP1_32(entry.getInt64Ty(), function_->getArg(0), index);
  return entry.CreateAlignedLoad(type, address, llvm::Align(sizeof(abi::Word)));
}

Value* Emission::pointer_word(std::uint32_t index) {
  return word(index, b.getPtrTy(hooks.memory_model().address_space));
}

Value* Emission::base(BufferId id) {
  Value*& base = bases_[id];
  if (base != nullptr) return base;
  const Buffer& buffer = m.buffer(id);
  if (buffer.kind == BufferKind::Shared || buffer.kind == BufferKind::Private)
    return base = hooks.base_of(*this, id);
  if (buffer.kind == BufferKind::Scratch) {
    Value* scratch = pointer_word(abi::kScratchWord);
    return base = at_entry().CreatePtrAdd(scratch, b.getInt64(buffer.scratch_offset));
  }
  return base = pointer_word(unit.plan.layout.address(id));
}

llvm::AllocaInst* Emission::allocate(llvm::Type* type, Value* initial) {
  llvm::IRBuilder<> entry = at_entry();
  llvm::AllocaInst* slot = entry.CreateAlloca(type);
  if (initial != nullptr) entry.CreateStore(initial, slot);
  return slot;
}

bool Emission::outgrows_cache(BufferId id) const {
  if (lane_loop == kNoId || lane_loop != task.loop) return false;
  const Buffer& buffer = m.buffer(id);
  const std::int64_t written = constant_trips(m, task.loop).value_or(0);
  if (costs.min_nontemporal_bytes == 0 || buffer.kind != BufferKind::Field ||
      written < costs.min_nontemporal_bytes /
                    (std::int64_t{buffer.components} * byte_size(buffer.type))) {
    return false;
  }
  for (Id at = task.loop; at < m[task.loop].ref; ++at) {
    // An atomic might publish the stores to another thread, and non-temporal stores are unordered.
    if ((m.op(at) == Op::Load && m[at].ref == id) ||
        (m.op(at) == Op::Atomic && unit.uses.any_result_used(at)))
      return false;
  }
  return true;
}

// Gives each buffer its own type in LLVM's type-based alias analysis.
void Emission::annotate(llvm::Instruction& access, BufferId buffer) {
  const bool may_alias = m.buffer(buffer).may_alias;
  llvm::MDBuilder metadata(b.getContext());
  llvm::MDNode* type = metadata.createTBAAScalarTypeNode(
      may_alias ? "overlapping" : "buffer" + std::to_string(buffer),
      metadata.createTBAARoot("memory"));
  access.setMetadata(llvm::LLVMContext::MD_tbaa, metadata.createTBAAStructTagNode(type, type, 0));
  if (hooks.memory_model().has_read_only_loads && !written_[buffer] && !may_alias) {
    access.setMetadata(llvm::LLVMContext::MD_invariant_load, llvm::MDNode::get(b.getContext(), {}));
  }
}

}  // namespace taichi_like::codegen
