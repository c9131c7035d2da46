// Finds what makes the result of a parallel loop depend on the order of its iterations, where its
// author can only have meant the order of the source:
//
// - a place that several iterations both read and write, as in an argmax or a loop over time;
// - an element that all of them read and one writes, as in `x[i] -= x[0]`;
// - a one-sided recurrence, as in `x[i] += x[i - 1]`. A loop that reads on both sides of what it
//   writes is a relaxation, which tolerates any order;
// - a write to an array that overlaps another.
//
// Indices that come from data may repeat or not, and are left to their author.
#pragma once

#include <optional>
#include <string>

#include "codegen/analysis/prover.h"
#include "codegen/analysis/values.h"
#include "codegen/assumptions.h"

namespace taichi_like::codegen {

struct Dependence {
  std::string description;  // in the user's terms
  Axes free_axes = 0;       // iterations that differ on one of these never meet
};

std::optional<Dependence> find_dependence(const ir::Module& module, ir::Id loop, const Uses& uses,
                                          Prover& prover, Assumptions& assumptions);

}  // namespace taichi_like::codegen
