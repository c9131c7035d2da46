// Computes one cell of a stage without a branch or a store, from values that the caller holds.
#pragma once

#include <functional>
#include <map>
#include <span>

#include "codegen/fusion/interior.h"

namespace taichi_like::codegen::fusion {

struct Update {
  ir::Id happens = ir::kNoId;
  ir::Id value = ir::kNoId;
};

// A plane's value before the stage, at these offsets from the cell.
using Neighbour = std::function<ir::Id(PlaneId, std::span<const std::int64_t> offsets)>;

// `out` has the sequence's signature, and `cell` an i32 for each axis. The updates are meaningless
// for a cell outside the stage's loop. `known` is empty unless the cell lies in the interior.
std::map<PlaneId, Update> compute_cell(const Sweeps& sweeps, const Stage& stage,
                                       const InteriorStage& known, ir::Ids cell,
                                       const Neighbour& neighbour, ir::Builder& out);

}  // namespace taichi_like::codegen::fusion
