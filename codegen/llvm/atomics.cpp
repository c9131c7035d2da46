#include "codegen/llvm/atomics.h"

#include <llvm/IR/IntrinsicsNVPTX.h>
#include <llvm/IR/Module.h>

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include "codegen/analysis/operands.h"
#include "codegen/analysis/warps.h"
#include "codegen/ir/fold.h"
#include "codegen/llvm/arithmetic.h"
#include "codegen/llvm/gpu_block.h"
#include "codegen/llvm/shuffles.h"
#include "codegen/llvm/vector_atomics.h"

namespace taichi_like::codegen {

using namespace ir;
using Rmw = llvm::AtomicRMWInst;

namespace {

constexpr int kRow = 4;

Rmw::BinOp hardware_operation(Op combine, Type type) {
  // clang-format off
  switch (combine) {
    case Op::Add: return is_float(type) ? Rmw::FAdd : Rmw::Add;
    case Op::Min: return is_float(type) ? Rmw::FMin : is_signed(type) ? Rmw::Min : Rmw::UMin;
    case Op::Max: return is_float(type) ? Rmw::FMax : is_signed(type) ? Rmw::Max : Rmw::UMax;
    case Op::And: return Rmw::And;
    case Op::Or:  return Rmw::Or;
    case Op::Xor: return Rmw::Xor;
    default:      return Rmw::BAD_BINOP;
  }
  // clang-format on
}

// On x86 the strongest order is free; on the GPU it would add fences.
llvm::AtomicOrdering ordering(const Emission& e) {
  return e.unit.target.gpu ? llvm::AtomicOrdering::Monotonic
                           : llvm::AtomicOrdering::SequentiallyConsistent;
}

llvm::SyncScope::ID scope(const Emission& e) {
  return e.b.getContext().getOrInsertSyncScopeID(e.unit.target.gpu ? "device" : "");
}

Value* as_integer(llvm::IRBuilder<>& b, Value* value) {
  return b.CreateBitCast(value, b.getIntNTy(value->getType()->getScalarSizeInBits()));
}

// The value of the thread `distance` further along the warp, moved 32 bits at a time.
Value* shuffle_down(llvm::IRBuilder<>& b, Value* value, int distance) {
  Value* bits = as_integer(b, value);
  Value* wide = b.CreateZExt(bits, b.getInt64Ty());
  Value* moved = b.getInt64(0);
  for (unsigned shift = 0; shift < bits->getType()->getIntegerBitWidth(); shift += 32) {
    Value* half = b.CreateIntrinsic(
        llvm::Intrinsic::nvvm_shfl_sync_down_i32, {},
        {b.getInt32(~0U), b.CreateTrunc(b.CreateLShr(wide, shift), b.getInt32Ty()),
         b.getInt32(distance), b.getInt32(kWarpSize - 1)});
    moved = b.CreateOr(moved, b.CreateShl(b.CreateZExt(half, b.getInt64Ty()), shift));
  }
  return b.CreateBitCast(b.CreateTrunc(moved, bits->getType()), value->getType());
}

}  // namespace

Atomics::Atomics(Emission& e, BlockTables& tables) : e_(e), tables_(tables) {
  if (e.unit.target.gpu && e.lanes.width() == 1 && e.task.loop != kNoId)
    warp_sums_ = find_warp_sums(e.m, e.task.loop, e.unit.uses);
}

Value* Atomics::identity(Id id) const {
  const Type type = e_.m.type(id);
  return e_.lanes.to_memory(type, e_.lanes.constant(identity_of(e_.m[id].combine, type)));
}

Value* Atomics::combine(Id id, Value* left, Value* right) const {
  return emit_combine(e_, e_.m[id].combine, e_.m.type(id), left, right);
}

Value* Atomics::across_lanes(Id id, Value* vector) const {
  if (e_.lanes.width() == 1) return vector;
  for (int half = e_.lanes.width() / 2; half > 0; half /= 2) {
    Value* low = slice(e_.b, vector, 0, half);
    vector = combine(id, low, slice(e_.b, vector, half, half));
  }
  return e_.b.CreateExtractElement(vector, std::uint64_t{0});
}

// The total ends up in the warp's first thread.
Value* Atomics::across_warp(Id id, Value* value) const {
  for (int half = kWarpSize / 2; half > 0; half /= 2)
    value = combine(id, value, shuffle_down(e_.b, value, half));
  return value;
}

// The block's first thread gets the total, and all others the identity.
Value* Atomics::across_block(Id id, Value* value, Value* totals) const {
  llvm::IRBuilder<>& b = e_.b;
  const std::uint32_t warps = e_.task.block_size / kWarpSize;
  Value* thread = thread_in_block(b);
  Value* lane = b.CreateURem(thread, b.getInt32(kWarpSize));
  Value* warp_total = across_warp(id, value);
  when(b, b.CreateIsNull(lane), [&] {
    b.CreateStore(warp_total, b.CreateGEP(value->getType(), totals,
                                          b.CreateUDiv(thread, b.getInt32(kWarpSize))));
  });
  wait_for_block(b);
  Value* slot = b.CreateGEP(value->getType(), totals, b.CreateURem(lane, b.getInt32(warps)));
  Value* part = b.CreateLoad(value->getType(), slot);
  Value* total =
      across_warp(id, b.CreateSelect(b.CreateICmpULT(lane, b.getInt32(warps)), part, identity(id)));
  return b.CreateSelect(b.CreateIsNull(thread), total, identity(id));
}

void Atomics::accumulate(Id id, const Place& place) {
  const Instruction& at = e_.m[id];
  Value* nothing = e_.lanes.splat(identity(id));
  const ValueList values = place.operands(false);
  for (int k = 0; k < place.count(); ++k) {
    const Place scalar = place.part(k, 1);
    const std::int64_t displacement = e_.m.integer(e_.m.operand(id, 1)).value_or(0) +
                                      (scalar.first() * e_.m.buffer(at.ref).component_stride);
    llvm::AllocaInst*& partial = partials_[{at.ref, e_.m.operand(id, 0), displacement, at.combine}];
    if (partial == nullptr) {
      partial = e_.allocate(nothing->getType(), nothing);
      reductions_.push_back({id, scalar, partial});
    }
    Value* value = e_.lanes.choose(e_.mask, values[k], nothing);
    e_.b.CreateStore(combine(id, e_.b.CreateLoad(nothing->getType(), partial), value), partial);
  }
}

// Computes here a value that the loop computes from things outside it.
void Atomics::emit_invariant(Id value) {
  const auto is_inside = [&](Id id) { return e_.m.contains(e_.task.loop, id); };
  for (const Id id : with_operands(e_.m, value, is_inside)) {
    if (is_inside(id)) emit_pure(e_, id);
  }
}

void Atomics::flush_reductions() {
  llvm::IRBuilder<>& b = e_.b;
  // Two arrays serve any number of reductions in turn: a barrier lies between the reads of one and
  // its next writes.
  std::array<Value*, 2> warp_totals{};
  for (const Reduction& reduction : reductions_) {
    const Id id = reduction.atomic;
    Value* total =
        across_lanes(id, b.CreateLoad(reduction.partial->getAllocatedType(), reduction.partial));
    if (e_.unit.target.gpu) {
      std::swap(warp_totals[0], warp_totals[1]);
      if (warp_totals[0] == nullptr)
        warp_totals[0] = shared_array(e_, b.getInt64Ty(), e_.task.block_size / kWarpSize);
      total = across_block(id, total, warp_totals[0]);
    }
    // If no iteration got to the update, its address need not be valid.
    when(b, b.CreateICmpNE(as_integer(b, total), as_integer(b, identity(id))), [&] {
      emit_invariant(e_.m.operand(id, 0));
      update(id, reduction.place.address(), total);
    });
  }
}

Value* Atomics::compare_and_swap(Id id, Value* address, Value* value) const {
  llvm::IRBuilder<>& b = e_.b;
  llvm::Type* bits = b.getIntNTy(value->getType()->getScalarSizeInBits());
  Value* guess = b.CreateLoad(bits, address, /*isVolatile=*/true);
  llvm::BasicBlock* before = b.GetInsertBlock();
  llvm::BasicBlock* retry = new_block(b, "retry");
  llvm::BasicBlock* done = new_block(b, "swapped");
  b.CreateBr(retry);
  b.SetInsertPoint(retry);
  llvm::PHINode* expected = b.CreatePHI(bits, 2);
  Value* old = b.CreateBitCast(expected, value->getType());
  Value* outcome =
      b.CreateAtomicCmpXchg(address, expected, as_integer(b, combine(id, old, value)), {},
                            ordering(e_), llvm::AtomicOrdering::Monotonic, scope(e_));
  expected->addIncoming(guess, before);
  expected->addIncoming(b.CreateExtractValue(outcome, 0), retry);
  b.CreateCondBr(b.CreateExtractValue(outcome, 1), done, retry);
  b.SetInsertPoint(done);
  return old;
}

// Updates one scalar, and gives its old value.
Value* Atomics::update(Id id, Value* address, Value* value) const {
  llvm::IRBuilder<>& b = e_.b;
  const Instruction& at = e_.m[id];
  if (at.strategy == Strategy::Private) {
    Value* old = e_.tag(b.CreateLoad(value->getType(), address), at.ref);
    e_.tag(b.CreateStore(combine(id, old, value), address), at.ref);
    return old;
  }
  const Rmw::BinOp operation = hardware_operation(at.combine, at.type);
  if (operation == Rmw::BAD_BINOP) return compare_and_swap(id, address, value);
  return e_.tag(b.CreateAtomicRMW(operation, address, value, {}, ordering(e_), scope(e_)), at.ref);
}

// All lanes hit one row. Combining neighbours sums every column at once, with no vector half used.
void Atomics::update_one_row(Id id, const Place& place) const {
  ValueList columns = place.operands(false);
  for (Value*& column : columns)
    column = e_.lanes.choose(e_.mask, column, e_.lanes.splat(identity(id)));
  Value* row = concatenate(e_.b, columns);
  for (int length = length_of(row) / 2; length >= place.count(); length /= 2) {
    Value* evens = permute(e_.b, row, length, [](int k) { return 2 * k; });
    row = combine(id, evens, permute(e_.b, row, length, [](int k) { return (2 * k) + 1; }));
  }
  Value* address = place.address();
  place.store_row(address, combine(id, place.load_row(address, place.count()), row));
}

// Lanes may hit the same row, so each adds its own in turn. A dead lane adds nothing to a live row.
void Atomics::update_rows(Id id, const Place& place) const {
  ValueList columns = place.operands(false);
  for (Value*& column : columns)
    column = e_.lanes.choose(e_.mask, column, e_.lanes.splat(identity(id)));
  const ValueList rows = columns_to_rows(e_.b, columns);
  const ValueList addresses = place.lane_addresses(e_.mask);
  for (std::size_t lane = 0; lane < rows.size(); ++lane) {
    place.store_row(addresses[lane],
                    combine(id, place.load_row(addresses[lane], place.count()), rows[lane]));
  }
}

ValueList Atomics::update_lane_by_lane(Id id, const Place& place) const {
  llvm::IRBuilder<>& b = e_.b;
  const ValueList values = place.operands(false);
  const ValueList zeros = zeros_like(values);
  return each_lane(b, e_.lanes.packed(e_.mask), zeros, [&](Value* lane, ValueList olds) {
    for (int k = 0; k < place.count(); ++k) {
      Value* address = place.part(k, 1).address_in(lane);
      Value* old = update(id, address, b.CreateExtractElement(values[k], lane));
      olds[k] = b.CreateInsertElement(olds[k], old, lane);
    }
    return olds;
  });
}

// Gives the old values, if anything uses them.
ValueList Atomics::apply(Id id, const Place& place) {
  const bool blind = !e_.unit.uses.any_result_used(id);
  const bool is_private = e_.m[id].strategy == Strategy::Private;
  if (blind && add_as_vectors(e_, id, place)) return {};
  const bool adds_rows = blind && is_private && e_.lanes.width() > 1 && place.count() >= kRow;
  if (adds_rows && place.is_uniform()) {
    for (int first = 0, length = 0; first < place.count(); first += length) {
      length = static_cast<int>(std::bit_floor(static_cast<unsigned>(place.count() - first)));
      update_one_row(id, place.part(first, length));
    }
    return {};
  }
  if (e_.lanes.width() == 1 || (blind && place.is_uniform())) {
    ValueList values = place.operands(false);
    for (int k = 0; k < place.count(); ++k) {
      Value* total =
          across_lanes(id, e_.lanes.choose(e_.mask, values[k], e_.lanes.splat(identity(id))));
      values[k] = update(id, place.part(k, 1).address(), total);
    }
    return values;
  }
  if (is_private && place.lanes_are_apart() && !(adds_rows && place.count() > kRow)) {
    const ValueList olds = place.load();
    ValueList values = place.operands(false);
    for (std::size_t k = 0; k < values.size(); ++k) values[k] = combine(id, olds[k], values[k]);
    place.store_vectors(values);
    return olds;
  }
  if (!is_private || !blind) return update_lane_by_lane(id, place);
  for (int first = 0; first < place.count(); first += kRow) {
    update_rows(id, place.part(first, std::min(kRow, place.count() - first)));
  }
  return {};
}

// Threads need not run in lockstep, so only a test can tell that they are all here with one offset.
void Atomics::emit_for_warp(Id id) {
  llvm::IRBuilder<>& b = e_.b;
  const Access access = e_.m.access(id);
  Value* offset = e_.scalar(access.indices.front());
  Value* everyone = b.getInt32(~0U);
  const auto agree = [&] {
    Value* same = b.CreateICmpEQ(offset, shuffle_down(b, offset, 1));
    return ValueList{b.CreateIntrinsic(llvm::Intrinsic::nvvm_vote_all_sync, {}, {everyone, same})};
  };
  Value* present = b.CreateIntrinsic(llvm::Intrinsic::nvvm_activemask, {});
  Value* together = branch(b, b.CreateICmpEQ(present, everyone), agree, [&] {
                      return ValueList{b.getFalse()};
                    }).front();
  const auto as_one = [&] {
    ValueList totals;
    for (const Id value : access.values) totals.push_back(across_warp(id, e_.scalar(value)));
    when(b, b.CreateIsNull(b.CreateURem(thread_in_block(b), b.getInt32(kWarpSize))), [&] {
      if (e_.m[id].strategy == Strategy::Block) return tables_.add(id, offset, totals);
      for (const Place& place : Place::of(e_, id)) {
        for (int k = 0; k < place.count(); ++k)
          update(id, place.part(k, 1).address(), totals[place.first() + k]);
      }
    });
    return ValueList{};
  };
  branch(b, together, as_one, [&] {
    emit_for_thread(id);
    return ValueList{};
  });
}

void Atomics::emit(Id id) { warp_sums_.contains(id) ? emit_for_warp(id) : emit_for_thread(id); }

void Atomics::emit_for_thread(Id id) {
  if (e_.m[id].strategy == Strategy::Block) return tables_.add(id);
  ValueList olds;
  for (const Place& place : Place::of(e_, id)) {
    e_.m[id].strategy == Strategy::Register ? accumulate(id, place) : olds.append(apply(id, place));
  }
  if (!e_.unit.uses.any_result_used(id)) return;
  for (Value*& old : olds) old = e_.lanes.from_memory(e_.m.type(id), old);
  e_.define_results(id, olds);
}

}  // namespace taichi_like::codegen
