#include "codegen/llvm/vector_loops.h"

#include <algorithm>

#include "codegen/analysis/carried_reductions.h"
#include "codegen/ir/fold.h"
#include "codegen/llvm/arithmetic.h"
#include "codegen/llvm/loops.h"

namespace taichi_like::codegen {

using namespace ir;

namespace {

constexpr Id kSeveralUsers = kNoId - 1;

// The value that leaves every other as it is, even -0 and NaN.
Value* neutral(const Lanes& lanes, Op combine, Type type) {
  if (!is_float(type) || combine == Op::Mul)
    return lanes.splat(lanes.constant(identity_of(combine, type)));
  llvm::Type* real = lanes.scalar_type(type);
  return lanes.splat(combine == Op::Add ? llvm::ConstantFP::getNegativeZero(real)
                                        : llvm::ConstantFP::getNaN(real));
}

}  // namespace

struct VectorLoops::Inner {
  Inner(Id loop, Emission& parent) : e(loop, parent), regions(e) {}

  Emission e;
  RegionEmitter regions;
};

VectorLoops::VectorLoops(Emission& e) : e_(e) {}
VectorLoops::~VectorLoops() = default;

// kNoId if a value has no user, and kSeveralUsers if it has more than one use.
Id VectorLoops::only_user(Id value) {
  if (users_.empty()) {
    users_.assign(e_.m.size(), kNoId);
    for (Id id = e_.task.task; id <= e_.m[e_.task.task].ref; ++id) {
      for (const Id operand : e_.m.operands(id))
        users_[operand] = users_[operand] == kNoId ? id : kSeveralUsers;
    }
  }
  return users_[value];
}

// The last value that a result is handed on to, with only the same reduction applied on the way.
Id VectorLoops::last_heir(Id result) {
  const Module& m = e_.m;
  const auto operator_of = [&](Id loop, Id k) {
    const auto operators = m.op(loop) == Op::For ? carried_reductions(m, loop) : std::nullopt;
    return operators ? (*operators)[k] : Op::Nop;
  };
  const Op combine = operator_of(m[result].ref, result - m.result(m[result].ref, 0));
  for (Id user = only_user(result); user < kSeveralUsers; user = only_user(result)) {
    const bool is_yielded = m.op(user) == Op::Yield;
    if (!is_yielded && m.op(user) != Op::For) break;
    const Id region = is_yielded ? m[user].ref : user;
    const Ids passed = is_yielded ? m.operands(user) : m.inits(user);
    const auto k = static_cast<Id>(std::ranges::find(passed, result) - passed.begin());
    // A user in a deeper region might not run.
    Id beside = m.next(m[result].ref);
    while (beside < user && m.op(beside) != Op::Yield) beside = m.next(beside);
    if (beside != user || k == passed.size() ||
        (m.op(region) != Op::If && operator_of(region, k) != combine))
      break;
    result = m.result(region, k);
  }
  return result;
}

llvm::AllocaInst* VectorLoops::slot_for(Emission& inner, Id result, Op combine) {
  const Id heir = last_heir(result);
  Value* nothing = neutral(inner.lanes, combine, e_.m.type(result));
  for (auto [entry, end] = partials_.equal_range(heir); entry != end; ++entry) {
    const Partials& known = entry->second;
    if (known.combine == combine && known.slot->getAllocatedType() == nothing->getType())
      return known.slot;
  }
  return partials_
      .emplace(heir, Partials{e_.allocate(nothing->getType(), nothing), combine, &inner})
      ->second.slot;
}

// Runs vectors while enough iterations are left, and at least one. Returns the next index.
Value* VectorLoops::run_vectors(Inner& inner) {
  Emission& e = inner.e;
  const Module& m = e.m;
  llvm::IRBuilder<>& b = e.b;
  const Lanes& lanes = e.lanes;
  const Id loop = e.lane_loop;
  const auto operators = carried_reductions(m, loop).value_or(std::vector<Op>());
  Value* begin = e.scalar(m.operand(loop, 0));
  llvm::Type* type = begin->getType();
  llvm::BasicBlock* before = b.GetInsertBlock();
  llvm::BasicBlock* head = new_block(b, "vectors");
  b.CreateBr(head);
  b.SetInsertPoint(head);
  llvm::PHINode* index = b.CreatePHI(type, 2);
  index->addIncoming(begin, before);

  Value* left = b.CreateSub(e.scalar(m.operand(loop, 1)), index);
  Value* live = b.CreateBinaryIntrinsic(llvm::Intrinsic::umin, left,
                                        llvm::ConstantInt::get(type, lanes.width()));
  Value* count = lanes.splat(b.CreateTrunc(live, b.getInt32Ty()));
  if (constant_trips(m, loop).value_or(1) % lanes.width() != 0)
    e.mask = lanes.from_bits(b.CreateICmpSLT(lanes.iota(b.getInt32Ty()), count));
  e.define_first_lane(Module::argument(loop, 0), index);
  e.define(Module::argument(loop, 0), b.CreateAdd(lanes.splat(index), lanes.iota(type)));
  std::map<std::size_t, llvm::AllocaInst*> slots;
  for (std::size_t k = 0; k < operators.size(); ++k) {
    Value* partials = e.vector(m.inits(loop)[k]);
    if (operators[k] != Op::Nop) {
      slots[k] = slot_for(e, m.result(loop, k), operators[k]);
      partials = b.CreateLoad(partials->getType(), slots[k]);
    }
    e.define(Module::argument(loop, k + 1), partials);
  }

  inner.regions.emit(m.first_region(loop));
  for (const auto& [k, slot] : slots) {
    b.CreateStore(lanes.choose(e.mask, e.vector(m.operand(m[loop].ref, k)),
                               e.vector(Module::argument(loop, k + 1))),
                  slot);
  }
  e.hooks.poll(e, loop);
  Value* next = b.CreateAdd(index, live);
  index->addIncoming(next, b.GetInsertBlock());
  llvm::BasicBlock* after = new_block(b, "vectors_done");
  Value* enough = llvm::ConstantInt::get(type, lanes.width() + m.lanes(loop).fewest);
  b.CreateCondBr(b.CreateICmpUGE(left, enough), head, after);
  e_.b.SetInsertPoint(after);
  return next;
}

void VectorLoops::emit(RegionEmitter& regions, Id loop) {
  const Module& m = e_.m;
  llvm::IRBuilder<>& b = e_.b;
  Value* begin = e_.scalar(m.operand(loop, 0));
  Value* end = e_.scalar(m.operand(loop, 1));
  const std::uint32_t fewest = m.lanes(loop).fewest;
  Value* has_enough = b.CreateAnd(
      b.CreateICmpSLT(begin, end),
      b.CreateICmpUGE(b.CreateSub(end, begin), llvm::ConstantInt::get(end->getType(), fewest)));
  const auto vectors = [&] {
    return ValueList{run_vectors(*inner_.emplace_back(std::make_unique<Inner>(loop, e_)))};
  };
  Value* index = branch(b, has_enough, vectors, [&] { return ValueList{begin}; }).front();
  const ValueList inits = e_.shaped_for(m.inits(loop), Module::argument(loop, 1));
  fewest > 1 ? resume_loop(e_, regions, loop, {inits, index}) : e_.define_results(loop, inits);
  e_.hooks.after_loop(e_, loop);
}

void VectorLoops::complete(Id region) {
  const auto end = partials_.lower_bound(e_.m.next(region));
  for (auto entry = partials_.upper_bound(e_.m[region].ref); entry != end; ++entry) {
    const auto& [slot, combine, inner] = entry->second;
    const Type type = e_.m.type(entry->first);
    const Lanes& lanes = inner->lanes;
    inner->b.SetInsertPoint(e_.b.GetInsertBlock());
    Value* partials = lanes.to_memory(type, e_.b.CreateLoad(slot->getAllocatedType(), slot));
    Value* total = emit_combine(e_, combine, type, lanes.to_memory(type, e_.scalar(entry->first)),
                                combine_lanes(*inner, combine, type, partials));
    e_.define(entry->first, lanes.from_memory(type, total));
    e_.b.CreateStore(neutral(lanes, combine, type), slot);
  }
}

void VectorLoops::flush_reductions() {
  for (const std::unique_ptr<Inner>& inner : inner_) {
    inner->e.b.SetInsertPoint(e_.b.GetInsertBlock());
    inner->regions.flush_reductions();
    e_.b.SetInsertPoint(inner->e.b.GetInsertBlock());
  }
}

}  // namespace taichi_like::codegen
