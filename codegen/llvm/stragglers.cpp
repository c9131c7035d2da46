#include "codegen/llvm/stragglers.h"

#include <algorithm>
#include <vector>

#include "codegen/analysis/values.h"

namespace taichi_like::codegen {

using namespace ir;

namespace {

// The cost of an instruction as a vector, in multiples of its scalar cost.
double vector_cost_factor(const Emission& e, Id id) {
  const Op op = e.m.op(id);
  const double width = e.lanes.width();
  const double registers = std::max(1.0, width * 4 / e.capabilities.vector_bytes);
  if (op == Op::Load || op == Op::Store) return e.variance.stride(e.m.operand(id, 0)) ? 1 : width;
  if (op == Op::Get || op == Op::Set) return e.variance.is_uniform(e.m.operand(id, 1)) ? 1 : width;
  if (!is_pure(op) || e.variance.is_uniform(id)) return 1;
  if (divides_by_unknown_integer(e.m, id)) return bit_width(e.m.type(id)) > 32 ? width : width / 4;
  return registers;
}

}  // namespace

int most_stragglers(const Emission& e, Id loop) {
  const Module& m = e.m;
  if (m[loop].ref - loop > e.costs.max_straggler_loop_size) return 0;
  double scalar = 0;
  double vector = 0;
  for (Id id = loop + 1; id < m[loop].ref; ++id) {
    const Op op = m.op(id);
    // A library call costs as much for one lane as for all. The others keep per-vector state.
    if (is_library_call(op) || op == Op::Atomic || op == Op::Local || op == Op::Every) return 0;
    scalar += info(op).cost;
    vector += info(op).cost * vector_cost_factor(e, id);
  }
  const int most = std::min(static_cast<int>(vector / std::max(scalar, 1.0)), e.lanes.width() / 4);
  return most > std::max(1, e.lanes.width() * 4 / e.capabilities.vector_bytes) ? most : 0;
}

ValueList run_per_lane(Emission& e, const ValueList& kept,
                       llvm::function_ref<ValueList(Emission&, RegionEmitter&)> body) {
  llvm::IRBuilder<>& b = e.b;
  return each_lane(b, e.lanes.packed(e.mask), kept, [&](Value* lane, ValueList results) {
    Emission lane_emission(e, lane);
    RegionEmitter regions(lane_emission);
    const ValueList own = body(lane_emission, regions);
    b.SetInsertPoint(lane_emission.b.GetInsertBlock());
    Value* is_own = b.CreateICmpEQ(e.lanes.iota(b.getInt32Ty()), e.lanes.splat(lane));
    for (std::size_t k = 0; k < results.size(); ++k) {
      results[k] = results[k]->getType()->isVectorTy()
                       ? b.CreateSelect(is_own, e.lanes.splat(own[k]), results[k])
                       : own[k];
    }
    return results;
  });
}

ValueList finish_stragglers(Emission& e, Id loop, const LoopState& state,
                            const ValueList& results) {
  return run_per_lane(e, results, [&](Emission& lane_emission, RegionEmitter& regions) {
    LoopState start;
    for (Value* value : state.carried) {
      const Id argument = Module::argument(loop, e.m.rank(loop) + start.carried.size());
      start.carried.push_back(lane_emission.extract_lane(value, e.m.type(argument)));
    }
    if (state.index != nullptr) start.index = lane_emission.extract_lane(state.index, Type::I32);
    resume_loop(lane_emission, regions, loop, start);
    ValueList own;
    for (std::size_t k = 0; k < results.size(); ++k)
      own.push_back(lane_emission.scalar(e.m.result(loop, k)));
    return own;
  });
}

}  // namespace taichi_like::codegen
