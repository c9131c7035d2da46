#include "codegen/llvm/turns.h"

#include "codegen/analysis/turns.h"

namespace taichi_like::codegen {

using namespace ir;

namespace {

// The instruction itself, or its results.
Range values_of(const Module& m, Id id) {
  return is_pure(m.op(id)) || m.op(id) == Op::Every ? Range{id, id + 1}
                                                    : Range{m.result(id, 0), m.next(id)};
}

void emit_ahead(Emission& e, RegionEmitter& regions, const Turns& turns) {
  regions.emit_chosen(e.m.first_region(e.task.loop), [&](Id id, llvm::function_ref<void()> emit) {
    if (!turns.waits(id)) emit();
    const Range values = values_of(e.m, id);
    for (Id value = values.begin; value < values.end; ++value) {
      if (turns.is_handed_on(value)) e.hand_on(value);
      if (!turns.waits(id)) continue;
      // An `if` may yield it beside values that run ahead.
      Value* zero = e.lanes.constant({e.m.type(value), 0});
      e.define(value, e.variance.is_uniform(value) ? zero : e.lanes.splat(zero));
    }
  });
}

}  // namespace

void emit_in_turns(Emission& e, RegionEmitter& regions) {
  const Turns turns(e.m, e.task.loop, e.variance);
  emit_ahead(e, regions, turns);
  llvm::IRBuilder<>& b = e.b;
  Value* live = b.CreateUnaryIntrinsic(llvm::Intrinsic::ctpop, e.lanes.packed(e.mask));
  count(b, b.getInt32(0), live, b.getInt32(1), [&](Value* lane) {
    Emission alone(e, lane);
    RegionEmitter(alone).emit_chosen(e.m.first_region(e.task.loop),
                                     [&](Id id, llvm::function_ref<void()> emit) {
                                       if (turns.runs_in_turn(id)) emit();
                                     });
    b.SetInsertPoint(alone.b.GetInsertBlock());
  });
}

}  // namespace taichi_like::codegen
