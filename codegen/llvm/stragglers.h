// Finishes the last few live lanes of a divergent CPU loop one at a time, as scalar code. Vector
// gathers or divisions for a single live lane would take several times as long.
#pragma once

#include "codegen/llvm/loops.h"

namespace taichi_like::codegen {

// The largest number of live lanes for which scalar code is faster, or 0 if it never is.
int most_stragglers(const Emission& e, ir::Id loop);

// Runs the rest of the loop for each live lane, and returns `results` with those lanes replaced.
ValueList finish_stragglers(Emission& e, ir::Id loop, const LoopState& state,
                            const ValueList& results);

// Runs scalar code for each live lane in turn, and returns `kept` with those lanes replaced by the
// code's results.
ValueList run_per_lane(Emission& e, const ValueList& kept,
                       llvm::function_ref<ValueList(Emission&, RegionEmitter&)> body);

}  // namespace taichi_like::codegen
