// Estimates the cycles that CPU code takes with and without lanes. Indices must be logical.
#pragma once

#include "codegen/analysis/interior.h"
#include "codegen/analysis/variance.h"

namespace taichi_like::codegen::cpu {

// The iterations of a loop, or a guess if its bounds come from data.
double likely_trips(const ir::Module& module, ir::Id loop);

// The lanes in one register, for the type that most of a loop's varying floats have.
int native_width(const ir::Module& module, ir::Id loop, const Variance& variance, int vector_bytes);

// One iteration of a loop, as scalar code.
double scalar_cycles(const ir::Module& module, ir::Id loop);

// One vector of a loop's iterations. `interior` is null unless the loop is parallel.
double vector_cycles(const ir::Module& module, ir::Id loop, const Variance& variance,
                     const Interior* interior, int width, int vector_bytes);

// How often an instruction runs in one execution of an enclosing region, as scalar code.
double frequency(const ir::Module& module, ir::Range region, ir::Id id);

}  // namespace taichi_like::codegen::cpu
