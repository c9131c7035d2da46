// The last few lanes of a divergent CPU loop go on one at a time, as scalar code. A whole vector's
// gathers or divisions for one live lane would take several times as long.
#pragma once

#include "codegen/llvm/loops.h"

namespace taichi_like::codegen {

// With how many live lanes, at most, the loop is quicker as scalar code; 0 if it never is.
int most_stragglers(const Emission& e, ir::Id loop);

// Runs the rest of the loop for each lane of the mask, and puts its results into `results`.
ValueList finish_stragglers(Emission& e, ir::Id loop, const LoopState& state,
                            const ValueList& results);

// Runs scalar code for each live lane in turn, and puts what it gives into that lane of `kept`.
ValueList run_lanes_alone(Emission& e, const ValueList& kept,
                          llvm::function_ref<ValueList(Emission&, RegionEmitter&)> body);

}  // namespace taichi_like::codegen
