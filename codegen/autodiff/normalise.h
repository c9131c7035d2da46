// Brings a module into the form that both modes differentiate, and reports what they cannot.
#pragma once

#include <string_view>

#include "codegen/autodiff/autodiff.h"

namespace taichi_like::codegen {

// Whether any buffer has a derivative. If none has, even undifferentiable operations are allowed.
bool has_any_pair(const BufferPairs& derivatives);

// Converts to SSA with no early exits and no locals. Outer locals that a parallel loop writes move
// to scratch buffers of that loop's own, so no scratch value is overwritten after it has been read.
ir::Module normalise_for_derivatives(const ir::Module& module);

// Gives each float scratch buffer that is read a new buffer for its derivative, and returns those.
std::vector<ir::BufferId> add_scratch_derivatives(ir::Module& module, BufferPairs& derivatives);

// Throws NotDifferentiable. `cause` must end with the remedy.
[[noreturn]] void refuse_derivative(const ir::Signature& signature, ir::Location location,
                                    std::string_view cause);
[[noreturn]] void refuse_swap(const ir::Module& module, ir::Id swap);

}  // namespace taichi_like::codegen
