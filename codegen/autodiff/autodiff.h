// Automatic differentiation of kernels. Each pass maps a front-end module to another front-end
// module, so a derivative is lowered, cached and launched like any other kernel.
#pragma once

#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "codegen/errors.h"
#include "codegen/ir/module.h"

namespace taichi_like::codegen {

inline constexpr ir::BufferId kNoBuffer = ~ir::BufferId{0};

// For each buffer, the buffer of the same module that holds its derivative, or kNoBuffer. The
// activity buffer of a sparse node is paired with that of the node that holds the derivatives, so
// that deactivating a cell also drops its derivatives.
using BufferPairs = std::vector<ir::BufferId>;

// The message has the user's file and line, and the remedy.
class NotDifferentiable : public CompileError {
 public:
  using CompileError::CompileError;
};

struct AdjointOptions {
  std::function<void(std::string_view)> warn;  // told of each visible overwrite of a read value
  bool is_differentiable = false;  // lets forward mode differentiate the adjoint; adds code
};

// Builds the adjoint, which propagates gradients from what the kernel wrote to what it read. It
// writes none of the primal's buffers, and expects them to hold the values that the primal read.
ir::Module reverse_mode(const ir::Module& module, BufferPairs gradients,
                        const AdjointOptions& options = {});

// Whether this is an atomic min or max of floats. Its adjoint finds the winning value by
// recomputing all values and comparing them with the result, so primal and adjoint must round
// identically.
bool is_float_extremum(const ir::Module& module, const ir::Instruction& at);
// The buffers that such atomics update.
std::vector<ir::BufferId> extremum_targets(const ir::Module& module);

// Builds a kernel that does the same work, and also computes each active value's tangent.
ir::Module forward_mode(const ir::Module& module, BufferPairs duals);

// The loads of one buffer within a range of instructions.
struct StoppedLoads {
  ir::BufferId buffer;
  ir::Range range;
};

// Makes those loads constants for differentiation, as ti.stop_grad does.
ir::Module stop_gradients(const ir::Module& module, std::span<const StoppedLoads> stops);

}  // namespace taichi_like::codegen
