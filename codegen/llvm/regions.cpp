#include "codegen/llvm/regions.h"

#include <llvm/IR/IntrinsicsX86.h>

#include <utility>

#include "codegen/errors.h"
#include "codegen/llvm/arithmetic.h"
#include "codegen/llvm/loops.h"
#include "codegen/llvm/reports.h"
#include "codegen/llvm/simt.h"

namespace taichi_like::codegen {

using namespace ir;

namespace {

// A side of an if that costs less than this runs anyway: a test and a branch would cost as much.
constexpr double kSpeculationCost = 24;

}  // namespace

void RegionEmitter::emit(Range range) {
  for (Id id = range.begin; id < range.end; id = e_.m.next(id)) {
    choose_ ? choose_(id, [&] { emit_instruction(id); }) : emit_instruction(id);
  }
}

void RegionEmitter::emit_chosen(Range range, Chooser choose) {
  choose_ = choose;
  emit(range);
  choose_ = nullptr;
}

void RegionEmitter::finish() {
  e_.b.CreateBr(e_.finish);
  e_.finish->moveAfter(&e_.finish->getParent()->back());
  e_.b.SetInsertPoint(e_.finish);
  e_.mask = nullptr;
  atomics_.flush_reductions();
  tables_.flush();
  if (e_.passed_cache) e_.b.CreateIntrinsic(llvm::Intrinsic::x86_sse_sfence, {});
}

void RegionEmitter::emit_instruction(Id id) {
  const Op op = e_.m.op(id);
  if (is_ambient(op) || op == Op::Nop) return;
  if (is_pure(op)) return emit_pure(e_, id);
  if (is_access(op)) prefetcher_.before(id);
  // clang-format off
  switch (op) {
    case Op::If:     return emit_if(id);
    case Op::Every:  return emit_every(id);
    case Op::Simt:   return emit_simt(e_, id);
    case Op::For:
    case Op::While:  return emit_loop(e_, *this, id);
    case Op::Load:   return emit_load(e_, id);
    case Op::Store:  return warp_stores_.takes(id) ? warp_stores_.emit(id) : emit_store(e_, id);
    case Op::Atomic: return e_.m[id].strategy == Strategy::Block ? tables_.add(id) : atomics_.emit(id);
    case Op::Local:
    case Op::Get:
    case Op::Set:    return emit_local(e_, id);
    case Op::Report: return emit_report(e_, e_.m[id].ref, e_.m.operands(id));
    case Op::Function: return recursion_.emit_function(*this, id);
    case Op::Recurse:  return recursion_.emit_call(id);
    default:         internal_error("an opcode was not lowered");
  }
  // clang-format on
}

bool RegionEmitter::is_cheap(Range range) const {
  return is_speculable(e_.m, range, kSpeculationCost);
}

ValueList RegionEmitter::emit_side(Id id, Range side) {
  emit(side);
  return e_.shaped_for(e_.m.operands(side.end), e_.m.result(id, 0));
}

void RegionEmitter::emit_every(Id id) {
  e_.define(id, e_.lanes.all(e_.lanes.both(e_.mask, e_.vector(e_.m.operand(id, 0)))));
}

ValueList RegionEmitter::emit_unmasked_side(Id id, Range side) {
  Value* const outer = std::exchange(e_.mask, nullptr);
  ValueList values = emit_side(id, side);
  e_.mask = outer;
  return values;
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
    const bool is_full = e_.m.op(condition) == Op::Every;
    const auto then = [&] {
      return is_full ? emit_unmasked_side(id, first) : emit_side(id, first);
    };
    return e_.define_results(id, branch(e_.b, truth, then, [&] { return emit_side(id, second); }));
  }
  ValueList values = emit_masked_side(id, first, truth);
  const ValueList others = emit_masked_side(id, second, e_.b.CreateNot(truth));
  for (std::size_t k = 0; k < values.size(); ++k)
    values[k] = e_.lanes.choose(truth, values[k], others[k]);
  e_.define_results(id, values);
}

}  // namespace taichi_like::codegen
