// Derivatives of a few values by a few others, as more code of the kernel that is being built.
// That code can be differentiated again.
#pragma once

#include "codegen/autodiff/excerpt.h"

namespace taichi_like::codegen {

// A row for each output and a column for each input, in the outputs' type. An entry is kNoId where
// the output does not depend on the input. `inputs` are the kernel's values for the excerpt's.
ir::Values append_jacobian(ir::Builder& kernel, const Excerpt& excerpt, ir::Ids inputs);

// Whether each output is plainly a sum of multiples of the inputs.
bool is_linear(const Excerpt& excerpt);

}  // namespace taichi_like::codegen
