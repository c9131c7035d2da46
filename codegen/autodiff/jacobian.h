// Appends the Jacobian of an excerpt to the kernel under construction. The appended code can itself
// be differentiated.
#pragma once

#include "codegen/autodiff/excerpt.h"

namespace taichi_like::codegen {

// Returns the Jacobian row by row, one row for each output, in the outputs' type. An entry is kNoId
// if it is identically zero. `inputs` are the kernel's values for the excerpt's inputs.
ir::Values append_jacobian(ir::Builder& kernel, const Excerpt& excerpt, ir::Ids inputs);

// Whether the code shows every output to be a linear combination of the inputs.
bool is_linear(const Excerpt& excerpt);

}  // namespace taichi_like::codegen
