#include "codegen/llvm/regions.h"

#include <algorithm>
#include <cstddef>
#include <utility>

#include "codegen/errors.h"
#include "codegen/llvm/arithmetic.h"

namespace taichi_like::codegen {

using namespace ir;

namespace {

// A side of an if that costs less than this runs anyway: a test and a branch would cost as much.
constexpr double kSpeculationCost = 24;

// The phis at the head of a loop, each with its value for the next round.
class Carried {
 public:
  explicit Carried(llvm::IRBuilder<>& b)
      : b_(b), before_(b.GetInsertBlock()), head_(new_block(b, "loop")) {}

  llvm::BasicBlock* head() const { return head_; }
  llvm::PHINode* add(Value* initial) {
    llvm::PHINode* phi = llvm::PHINode::Create(initial->getType(), 2, "", head_);
    phi->addIncoming(initial, before_);
    return phi;
  }
  void next(Value* phi, Value* value) const {
    llvm::cast<llvm::PHINode>(phi)->addIncoming(value, b_.GetInsertBlock());
  }

 private:
  llvm::IRBuilder<>& b_;
  llvm::BasicBlock* before_;
  llvm::BasicBlock* head_;
};

}  // namespace

void RegionEmitter::emit(Range range) {
  for (Id id = range.begin; id < range.end; id = e_.m.next(id)) emit_instruction(id);
}

void RegionEmitter::finish() {
  e_.b.CreateBr(e_.finish);
  e_.finish->moveAfter(&e_.finish->getParent()->back());
  e_.b.SetInsertPoint(e_.finish);
  e_.mask = nullptr;
  atomics_.flush_reductions();
}

void RegionEmitter::emit_instruction(Id id) {
  const Op op = e_.m.op(id);
  if (is_ambient(op) || op == Op::Nop) return;
  if (is_pure(op)) return emit_pure(e_, id);
  // clang-format off
  switch (op) {
    case Op::If:     return emit_if(id);
    case Op::For:
    case Op::While:  return emit_loop(id);
    case Op::Load:   return emit_load(e_, id);
    case Op::Store:  return emit_store(e_, id);
    case Op::Atomic: return atomics_.emit(id);
    case Op::Local:
    case Op::Get:
    case Op::Set:    return emit_local(e_, id);
    case Op::Report: return emit_report(id);
    default:         internal_error("an opcode was not lowered");
  }
  // clang-format on
}

void RegionEmitter::emit_report(Id id) {
  llvm::IRBuilder<>& b = e_.b;
  ensure(e_.lanes.width() == 1, "reports need scalar code");
  const std::uint32_t message = e_.m[id].ref;
  ValueList words;
  for (const Id value : e_.m.operands(id)) {
    Value* bits = b.CreateBitCast(e_.scalar(value), b.getIntNTy(bit_width(e_.m.type(value))));
    words.push_back(b.CreateZExt(bits, b.getInt64Ty()));
  }
  const auto write_words = [&](Value* address) {
    for (std::size_t k = 0; k < words.size(); ++k) {
      b.CreateStore(words[k], b.CreateConstGEP1_64(b.getInt64Ty(), address, k));
    }
  };
  Value* channel = e_.pointer_word(abi::kMessagesWord);
  if (e_.unit.target.gpu) {
    const bool fails = e_.m.signature.messages[message].kind == Message::Kind::Failure;
    const auto member = [&](std::size_t offset) {
      return b.CreatePtrAdd(channel, b.getInt64(offset));
    };
    const auto claim = [&](std::size_t counter, std::size_t amount) {
      return b.CreateAtomicRMW(llvm::AtomicRMWInst::Add, member(counter), b.getInt64(amount), {},
                               llvm::AtomicOrdering::Monotonic);
    };
    words.insert(words.begin(), b.getInt64(message + 1));
    if (fails) {
      when(b, b.CreateIsNull(claim(offsetof(abi::MessageLog, failures), 1)),
           [&] { write_words(member(offsetof(abi::MessageLog, first_failure))); });
    } else {
      Value* first = claim(offsetof(abi::MessageLog, used), words.size());
      when(b, b.CreateICmpULE(first, b.getInt64(abi::kLogWords - words.size())), [&] {
        write_words(b.CreateGEP(b.getInt64Ty(), member(sizeof(abi::MessageLog)), first));
      });
    }
  } else {
    Value* record = e_.allocate(llvm::ArrayType::get(b.getInt64Ty(), words.size()));
    write_words(record);
    auto* type =
        llvm::FunctionType::get(b.getVoidTy(), {b.getPtrTy(), b.getInt32Ty(), b.getPtrTy()}, false);
    b.CreateCall(type, b.CreateLoad(b.getPtrTy(), channel), {channel, b.getInt32(message), record});
  }
  if (e_.m.signature.messages[message].kind != Message::Kind::Failure) return;
  b.CreateBr(e_.finish);
  b.SetInsertPoint(new_block(b, "failed"));
}

// Whether a region can run for lanes that did not ask for it, at little cost.
bool RegionEmitter::is_cheap(Range range) const {
  for (Id id = range.begin; id < range.end; ++id) {
    const Op op = e_.m.op(id);
    if (!is_pure(op) && op != Op::If && info(op).form != Form::Marker) return false;
  }
  return estimate_cost(e_.m, range) <= kSpeculationCost;
}

// Each value in the shape of its consumer; those follow one another from `first_consumer`.
ValueList RegionEmitter::yielded(Ids values, Id first_consumer) {
  ValueList shaped;
  for (const Id value : values) shaped.push_back(e_.shaped_like(first_consumer++, value));
  return shaped;
}

ValueList RegionEmitter::emit_side(Id id, Range side) {
  emit(side);
  return yielded(e_.m.operands(side.end), e_.m.result(id, 0));
}

ValueList RegionEmitter::emit_masked_side(Id id, Range side, Value* truth) {
  if (is_cheap(side)) return emit_side(id, side);
  Value* const outer = std::exchange(e_.mask, e_.lanes.both(e_.mask, truth));
  ValueList values;
  const auto run = [&] { return values = emit_side(id, side); };
  const auto skip = [&] {
    ValueList zeros;
    for (const Value* value : values)
      zeros.push_back(llvm::Constant::getNullValue(value->getType()));
    return zeros;
  };
  ValueList joined = branch(e_.b, e_.lanes.any(e_.mask), run, skip);
  e_.mask = outer;
  return joined;
}

void RegionEmitter::emit_if(Id id) {
  const Range first = e_.m.first_region(id);
  const Range second = e_.m.second_region(id);
  const Id condition = e_.m.operand(id, 0);
  Value* truth = e_.shaped_like(condition, condition);
  const bool speculates = e_.lanes.width() > 1 && is_cheap(first) && is_cheap(second);
  if (!e_.variance.diverges(id) && !speculates) {
    return e_.define_results(id, branch(
                                     e_.b, truth, [&] { return emit_side(id, first); },
                                     [&] { return emit_side(id, second); }));
  }
  ValueList values = emit_masked_side(id, first, truth);
  const ValueList others = emit_masked_side(id, second, e_.b.CreateNot(truth));
  for (std::size_t k = 0; k < values.size(); ++k)
    values[k] = e_.lanes.choose(truth, values[k], others[k]);
  e_.define_results(id, values);
}

// A divergent loop runs while any lane is live. Carried values are not blended, which keeps that
// off the critical path: each lane's results are set aside instead, for the last time as it leaves.
void RegionEmitter::emit_loop(Id id) {
  const Module& m = e_.m;
  llvm::IRBuilder<>& b = e_.b;
  const Lanes& lanes = e_.lanes;
  const bool counted = m.op(id) == Op::For;
  const bool diverges = e_.variance.diverges(id);
  const Id index = Module::argument(id, 0);
  const Id first_carried = Module::argument(id, m.rank(id));
  const Id first_result = m.result(id, 0);

  const ValueList inits = yielded(m.inits(id), first_carried);
  Carried carried(b);
  ValueList phis;
  ValueList results;
  for (std::size_t k = 0; k < inits.size(); ++k) {
    phis.push_back(carried.add(inits[k]));
    e_.define(first_carried + k, phis.back());
    if (!diverges) continue;
    llvm::Type* type = lanes.splat(lanes.constant({m.type(first_result + k), 0}))->getType();
    results.push_back(carried.add(llvm::Constant::getNullValue(type)));
  }
  ValueList counters;
  if (counted) {
    const Id begin = m.operand(id, 0);
    e_.define(index, counters.emplace_back(carried.add(e_.shaped_like(index, begin))));
    if (e_.variance.stride(index).value_or(0) != 0) {
      e_.define_first_lane(index, counters.emplace_back(carried.add(e_.scalar(begin))));
    }
  }
  Value* const outer = e_.mask;
  Value* live = diverges ? carried.add(outer == nullptr ? lanes.all_lanes() : outer) : outer;
  b.CreateBr(carried.head());
  b.SetInsertPoint(carried.head());
  e_.mask = live;

  const auto shaped = [&](Id value) { return diverges ? e_.vector(value) : e_.scalar(value); };
  Value* goes_on = nullptr;
  Values leaving;
  if (counted) {
    Value* position = shaped(index);
    goes_on = lanes.from_bits(b.CreateICmpSLT(position, shaped(m.operand(id, 1))));
    for (Id k = 0; k < inits.size(); ++k) leaving.push_back(first_carried + k);
  } else {
    emit(m.first_region(id));
    const Ids head = m.operands(m.first_region(id).end);
    goes_on = shaped(head.front());
    leaving.assign(head.begin() + 1, head.end());
  }
  ValueList exits = yielded(leaving, first_result);
  if (diverges) {
    for (std::size_t k = 0; k < exits.size(); ++k)
      exits[k] = lanes.choose(live, exits[k], results[k]);
    e_.mask = lanes.both(live, goes_on);
    goes_on = lanes.any(e_.mask);
  }
  llvm::BasicBlock* body = new_block(b, "body");
  llvm::BasicBlock* after = new_block(b, "left");
  b.CreateCondBr(goes_on, body, after);

  b.SetInsertPoint(body);
  emit(counted ? m.first_region(id) : m.second_region(id));
  const ValueList nexts = yielded(m.operands(m[id].ref), first_carried);
  for (std::size_t k = 0; k < nexts.size(); ++k) carried.next(phis[k], nexts[k]);
  for (std::size_t k = 0; k < results.size(); ++k) carried.next(results[k], exits[k]);
  for (Value* counter : counters) {
    Value* one = llvm::ConstantInt::get(counter->getType(), 1);
    carried.next(counter, b.CreateAdd(counter, one, "", /*HasNUW=*/false, /*HasNSW=*/!diverges));
  }
  if (diverges) carried.next(live, e_.mask);
  b.CreateBr(carried.head());

  b.SetInsertPoint(after);
  e_.mask = outer;
  e_.define_results(id, exits);
}

}  // namespace taichi_like::codegen
