// The form that both modes differentiate.
#pragma once

#include <string_view>

#include "codegen/autodiff/autodiff.h"

namespace taichi_like::codegen {

// A kernel that touches no derivative may use anything, even what cannot be differentiated.
bool has_any_pair(const BufferPairs& derivatives);

// Gives SSA with no exits and no locals. What a parallel loop writes to outer locals goes through
// scratch buffers of that loop's own, so no scratch value is overwritten once it has been read.
ir::Module normalise_for_derivatives(const ir::Module& module);

// Pairs each float scratch buffer that is read with a new one, and gives the new ones.
std::vector<ir::BufferId> add_scratch_derivatives(ir::Module& module, BufferPairs& derivatives);

// Throws NotDifferentiable. `cause` ends with the remedy.
[[noreturn]] void refuse_derivative(const ir::Signature& signature, ir::Location location,
                                    std::string_view cause);

}  // namespace taichi_like::codegen
