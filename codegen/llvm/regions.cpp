#include "codegen/llvm/regions.h"

#include <utility>

#include "codegen/errors.h"
#include "codegen/llvm/arithmetic.h"
#include "codegen/llvm/loops.h"
#include "codegen/llvm/reports.h"
#include "codegen/llvm/shuffles.h"
#include "codegen/llvm/stragglers.h"

namespace taichi_like::codegen {

using namespace ir;

void RegionEmitter::emit(Range range) {
  for (Id id = range.begin; id < range.end; id = e_.m.next(id)) {
    choose_ ? choose_(id, [&] { emit_instruction(id); }) : emit_instruction(id);
    if (is_region(e_.m.op(id))) vector_loops_.complete(id);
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
  flush_reductions();
}

void RegionEmitter::flush_reductions() {
  e_.mask = nullptr;
  atomics_.flush_reductions();
  vector_loops_.flush_reductions();
}

void RegionEmitter::emit_instruction(Id id) {
  const Op op = e_.m.op(id);
  if (is_ambient(op) || op == Op::Nop) return;
  if (is_pure(op)) return emit_pure(e_, id);
  if (e_.hooks.intercept(e_, atomics_, id)) return;
  if (e_.m.lanes(id).width > 1) return vector_loops_.emit(*this, id);
  // clang-format off
  switch (op) {
    case Op::If:     return emit_if(id);
    case Op::Every:  return emit_every(id);
    case Op::Likely: return emit_likely(id);
    case Op::Distinct: return emit_distinct(id);
    case Op::Check:  return emit_check(e_, id);
    case Op::For:
    case Op::While:  return emit_loop(e_, *this, id);
    case Op::Load:   return emit_load(e_, id);
    case Op::Store:  return emit_store(e_, id);
    case Op::Atomic: return atomics_.emit(id);
    case Op::Local:
    case Op::Get:
    case Op::Set:    return emit_local(e_, id);
    case Op::Report: return emit_report(e_, e_.m[id].ref, e_.m.operands(id));
    case Op::Function: return calls_.emit_function(*this, id);
    case Op::Call:   return calls_.emit_call(id);
    default:         internal_error("an opcode was not lowered");
  }
  // clang-format on
}

bool RegionEmitter::is_cheap(Range range) const {
  return is_speculable(e_.m, range, e_.costs.max_speculated_cost);
}

ValueList RegionEmitter::emit_side(Id id, Range side) {
  emit(side);
  return e_.shaped_for(e_.m.operands(side.end), e_.m.result(id, 0));
}

void RegionEmitter::emit_every(Id id) {
  e_.define(id, e_.lanes.all(e_.lanes.both(e_.mask, e_.vector(e_.m.operand(id, 0)))));
}

void RegionEmitter::emit_likely(Id id) {
  const Id condition = e_.m.operand(id, 0);
  if (e_.variance.is_uniform(condition)) return e_.define(id, e_.scalar(condition));
  Value* failing = e_.lanes.both(e_.mask, e_.b.CreateNot(e_.vector(condition)));
  e_.define(id, e_.b.CreateNot(e_.lanes.any(failing)));
}

// Compares each key with the rotations of itself and of the others.
void RegionEmitter::emit_distinct(Id id) {
  llvm::IRBuilder<>& b = e_.b;
  const int width = e_.lanes.width();
  if (width == 1) return e_.define(id, b.getTrue());
  // A dead lane gets a key that no valid index has.
  Value* unused = b.CreateNot(e_.lanes.iota(b.getInt32Ty()));
  ValueList keys;
  for (const Id key : e_.m.operands(id))
    keys.push_back(e_.lanes.choose(e_.mask, e_.vector(key), unused));
  Value* clash = e_.lanes.splat(b.getFalse());
  for (int turn = 1; turn <= width / 2; ++turn) {
    for (Value* key : keys) {
      Value* rotated = permute(b, key, width, [&](int lane) { return (lane + turn) % width; });
      for (Value* other : keys)
        clash = b.CreateOr(clash, e_.lanes.from_bits(b.CreateICmpEQ(rotated, other)));
    }
  }
  e_.define(id, b.CreateNot(e_.lanes.any(clash)));
}

// SIMD lanes run a cold branch one at a time: scalar code is far shorter, and quicker to compile.
ValueList RegionEmitter::emit_cold_side(Id id, Range side, const ValueList& like) {
  if (e_.lanes.width() == 1 || !e_.capabilities.simd_lanes) return emit_side(id, side);
  return run_per_lane(e_, zeros_like(like),
                      [&](Emission& /*lane_emission*/, RegionEmitter& regions) {
                        return regions.emit_side(id, side);
                      });
}

// Marks a branch that prints or fails as cold, so that LLVM keeps the hot values in registers.
void RegionEmitter::expect_no_report(llvm::BasicBlock* test, Range side, bool taken_if) const {
  for (Id id = side.begin; id < side.end; id = e_.m.next(id)) {
    const Op op = e_.m.op(id);
    if (op == Op::Report || (op == Op::Check && e_.m.constant(e_.m.operand(id, 0))))
      return expect(test, !taken_if);
  }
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
  Value* any = e_.lanes.any(e_.mask);
  llvm::BasicBlock* test = e_.b.GetInsertBlock();
  ValueList joined = branch(e_.b, any, run, [&] { return zeros_like(values); });
  expect_no_report(test, side, true);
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
    const bool is_likely = has_cold_side(e_.m, id);
    ValueList values;
    const auto then = [&] {
      return values = is_full ? emit_unmasked_side(id, first) : emit_side(id, first);
    };
    const auto otherwise = [&] {
      return is_likely ? emit_cold_side(id, second, values) : emit_side(id, second);
    };
    llvm::BasicBlock* test = e_.b.GetInsertBlock();
    e_.define_results(id, branch(e_.b, truth, then, otherwise));
    expect_no_report(test, first, true);
    expect_no_report(test, second, false);
    if (is_likely) expect(test, true);
    return;
  }
  ValueList values = emit_masked_side(id, first, truth);
  const ValueList others = emit_masked_side(id, second, e_.b.CreateNot(truth));
  for (std::size_t k = 0; k < values.size(); ++k)
    values[k] = e_.lanes.choose(truth, values[k], others[k]);
  e_.define_results(id, values);
}

}  // namespace taichi_like::codegen
