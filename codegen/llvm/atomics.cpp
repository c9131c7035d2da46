#include "codegen/llvm/atomics.h"

#include <algorithm>
#include <bit>

#include "codegen/analysis/operands.h"
#include "codegen/ir/atomics.h"
#include "codegen/ir/fold.h"
#include "codegen/llvm/arithmetic.h"
#include "codegen/llvm/shuffles.h"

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

llvm::AtomicOrdering ordering(const Emission& e) { return e.hooks.memory_model().ordering; }

llvm::SyncScope::ID scope(const Emission& e) {
  return e.b.getContext().getOrInsertSyncScopeID(e.hooks.memory_model().scope);
}

}  // namespace

Value* as_integer(llvm::IRBuilder<>& b, Value* value) {
  return b.CreateBitCast(value, b.getIntNTy(value->getType()->getScalarSizeInBits()));
}

Value* identity_for(Emission& e, Id atomic) {
  const Type type = e.m.type(atomic);
  return e.lanes.to_memory(type, e.lanes.constant(identity_of(e.m[atomic].combine, type)));
}

Value* combine_for(Emission& e, Id atomic, Value* left, Value* right) {
  return emit_combine(e, e.m[atomic].combine, e.m.type(atomic), left, right);
}

Value* Atomics::across_lanes(Id id, Value* vector) const {
  return combine_lanes(e_, e_.m[id].combine, e_.m.type(id), vector);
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

// Rematerialises, at the insertion point, a loop-invariant value that is defined inside the loop.
void Atomics::emit_invariant(Id value) {
  const auto is_inside = [&](Id id) { return e_.m.contains(e_.task.loop, id); };
  for (const Id id : with_operands(e_.m, value, is_inside)) {
    if (is_inside(id)) emit_pure(e_, id);
  }
}

void Atomics::flush_reductions() {
  llvm::IRBuilder<>& b = e_.b;
  for (const Reduction& reduction : reductions_) {
    const Id id = reduction.atomic;
    Value* total =
        across_lanes(id, b.CreateLoad(reduction.partial->getAllocatedType(), reduction.partial));
    total = e_.hooks.reduce_across_threads(e_, id, total);
    // If no iteration reached the update, its address may be invalid.
    when(b, b.CreateICmpNE(as_integer(b, total), as_integer(b, identity(id))), [&] {
      emit_invariant(e_.m.operand(id, 0));
      update(id, reduction.place.address(), total);
    });
  }
}

Value* Atomics::swap(Id id, Value* address, Value* desired, Value* expected) const {
  llvm::IRBuilder<>& b = e_.b;
  Value* outcome =
      e_.tag(b.CreateAtomicCmpXchg(address, as_integer(b, expected), as_integer(b, desired), {},
                                   ordering(e_), llvm::AtomicOrdering::Monotonic, scope(e_)),
             e_.m[id].ref);
  return b.CreateBitCast(b.CreateExtractValue(outcome, 0), desired->getType());
}

Value* Atomics::swap_in_each_lane(Id id, const Place& place) const {
  llvm::IRBuilder<>& b = e_.b;
  const Ids given = e_.m.access(id).values;
  Value* desired = e_.lanes.to_memory(e_.m.type(id), e_.vector(given[0]));
  Value* expected = e_.lanes.to_memory(e_.m.type(id), e_.vector(given[1]));
  if (e_.lanes.width() == 1) return swap(id, place.address(), desired, expected);
  const auto swap_one = [&](Value* lane, ValueList olds) {
    Value* old = swap(id, place.address_in(lane), b.CreateExtractElement(desired, lane),
                      b.CreateExtractElement(expected, lane));
    olds[0] = b.CreateInsertElement(olds[0], old, lane);
    return olds;
  };
  return each_lane(b, e_.lanes.packed(e_.mask), zeros_like({desired}), swap_one).front();
}

Value* Atomics::update_by_swaps(Id id, Value* address, Value* value) const {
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

Value* Atomics::update(Id id, Value* address, Value* value) const {
  llvm::IRBuilder<>& b = e_.b;
  const Instruction& at = e_.m[id];
  if (at.strategy == Strategy::Private) {
    Value* old = e_.tag(b.CreateLoad(value->getType(), address), at.ref);
    e_.tag(b.CreateStore(combine(id, old, value), address), at.ref);
    return old;
  }
  // An update that changes nothing is a load, which many threads can make at once.
  if (const auto* bits = llvm::dyn_cast<llvm::ConstantInt>(value);
      at.combine == Op::Or && bits != nullptr && bits->isZero() && bits->getBitWidth() >= 32) {
    llvm::LoadInst* old = b.CreateLoad(value->getType(), address);
    const bool is_relaxed = ordering(e_) == llvm::AtomicOrdering::Monotonic;
    old->setAtomic(is_relaxed ? ordering(e_) : llvm::AtomicOrdering::SequentiallyConsistent,
                   scope(e_));
    return e_.tag(old, at.ref);
  }
  const Rmw::BinOp operation = hardware_operation(at.combine, at.type);
  if (operation == Rmw::BAD_BINOP) return update_by_swaps(id, address, value);
  return e_.tag(b.CreateAtomicRMW(operation, address, value, {}, ordering(e_), scope(e_)), at.ref);
}

// All lanes update the same row. Pairwise steps reduce all columns at once, in full vectors.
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

// Lanes may alias, so each updates its row in turn. A dead lane applies the identity to a live row.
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

// Returns the old values, if they are used.
ValueList Atomics::apply(Id id, const Place& place) {
  if (is_swap(e_.m[id])) return {swap_in_each_lane(id, place)};
  const bool is_unused = !e_.unit.uses.any_result_used(id);
  const bool is_private = e_.m[id].strategy == Strategy::Private;
  if (is_unused && e_.lanes.width() == 1 &&
      e_.hooks.add_as_vectors(e_, id, place, place.operands(false)))
    return {};
  const bool adds_rows = is_unused && is_private && e_.lanes.width() > 1 && place.count() >= kRow;
  if (adds_rows && place.is_uniform()) {
    for (int first = 0, length = 0; first < place.count(); first += length) {
      length = static_cast<int>(std::bit_floor(static_cast<unsigned>(place.count() - first)));
      update_one_row(id, place.part(first, length));
    }
    return {};
  }
  if (e_.lanes.width() == 1 || (is_unused && place.is_uniform())) {
    ValueList values = place.operands(false);
    for (int k = 0; k < place.count(); ++k) {
      Value* total =
          across_lanes(id, e_.lanes.choose(e_.mask, values[k], e_.lanes.splat(identity(id))));
      values[k] = update(id, place.part(k, 1).address(), total);
    }
    return values;
  }
  if (is_private && place.lanes_are_disjoint() && !(adds_rows && place.count() > kRow)) {
    const ValueList olds = place.load();
    ValueList values = place.operands(false);
    for (std::size_t k = 0; k < values.size(); ++k) values[k] = combine(id, olds[k], values[k]);
    place.store_vectors(values);
    return olds;
  }
  if (!is_private || !is_unused) return update_lane_by_lane(id, place);
  for (int first = 0; first < place.count(); first += kRow) {
    update_rows(id, place.part(first, std::min(kRow, place.count() - first)));
  }
  return {};
}

void Atomics::add_instead(Id id, const ValueList& values) const {
  for (const Place& place : Place::of(e_, id)) {
    const auto* first = values.begin() + place.first();
    const ValueList own(first, first + place.count());
    if (e_.hooks.add_as_vectors(e_, id, place, own)) continue;
    for (int k = 0; k < place.count(); ++k) update(id, place.part(k, 1).address(), own[k]);
  }
}

void Atomics::emit(Id id) {
  ValueList olds;
  for (const Place& place : Place::of(e_, id)) {
    e_.m[id].strategy == Strategy::Register ? accumulate(id, place) : olds.append(apply(id, place));
  }
  if (!e_.unit.uses.any_result_used(id)) return;
  for (Value*& old : olds) old = e_.lanes.from_memory(e_.m.type(id), old);
  e_.define_results(id, olds);
}

}  // namespace taichi_like::codegen
