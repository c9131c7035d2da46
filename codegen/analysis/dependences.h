// Finds the loop-carried dependences that make a parallel loop run in order, because its author can
// only have meant the order of the source:
//
// - a location that several iterations both read and write, as in an argmax or a loop over time;
// - an element that all iterations read and one writes, as in `x[i] -= x[0]`;
// - a one-sided recurrence, as in `x[i] += x[i - 1]`. A loop that reads on both sides of what it
//   writes is a relaxation, which tolerates any order;
// - a write to an array that overlaps another.
//
// Indices that are loaded from memory are assumed not to collide.
#pragma once

#include <optional>
#include <string>

#include "codegen/analysis/assumptions.h"
#include "codegen/analysis/prover.h"
#include "codegen/analysis/values.h"

namespace taichi_like::codegen {

struct Dependence {
  std::string description;  // in the user's terms
  Axes free_axes = 0;       // the axes that carry no dependence, and so can stay parallel
};

// The loop's first such dependence. May rule one out by adding to `assumptions`.
std::optional<Dependence> find_dependence(const ir::Module& module, ir::Id loop, const Uses& uses,
                                          Prover& prover, Assumptions& assumptions);

}  // namespace taichi_like::codegen
