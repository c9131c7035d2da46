#include "codegen/targets/cpu/distributed_loop.h"

#include "codegen/analysis/distribution.h"

namespace taichi_like::codegen::cpu {

using namespace ir;

namespace {

// The values that an instruction defines: itself, or its Results.
Range values_of(const Module& m, Id id) {
  return is_pure(m.op(id)) || m.op(id) == Op::Every ? Range{id, id + 1}
                                                    : Range{m.result(id, 0), m.next(id)};
}

void emit_vectorised_part(Emission& e, RegionEmitter& regions, const LoopDistribution& parts) {
  regions.emit_chosen(e.m.first_region(e.task.loop), [&](Id id, llvm::function_ref<void()> emit) {
    if (!parts.is_dependent(id)) emit();
    const Range values = values_of(e.m, id);
    for (Id value = values.begin; value < values.end; ++value) {
      if (parts.is_spilled(value)) e.spill(value);
      if (!parts.is_dependent(id)) continue;
      // A placeholder, since an `if` may yield this value together with vectorised ones.
      Value* zero = e.lanes.constant({e.m.type(value), 0});
      e.define(value, e.variance.is_uniform(value) ? zero : e.lanes.splat(zero));
    }
  });
}

}  // namespace

void emit_distributed(Emission& e, RegionEmitter& regions) {
  const LoopDistribution parts(e.m, e.task.loop, e.variance);
  emit_vectorised_part(e, regions, parts);
  llvm::IRBuilder<>& b = e.b;
  Value* live = b.CreateUnaryIntrinsic(llvm::Intrinsic::ctpop, e.lanes.packed(e.mask));
  count(b, b.getInt32(0), live, b.getInt32(1), [&](Value* lane) {
    Emission lane_emission(e, lane);
    RegionEmitter(lane_emission)
        .emit_chosen(e.m.first_region(e.task.loop), [&](Id id, llvm::function_ref<void()> emit) {
          if (parts.is_sequential(id)) emit();
        });
    b.SetInsertPoint(lane_emission.b.GetInsertBlock());
  });
}

}  // namespace taichi_like::codegen::cpu
