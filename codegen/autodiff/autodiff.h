// Automatic differentiation. Each pass takes what a front end built and gives another such module,
// so a derivative is lowered, cached and launched like any kernel.
#pragma once

#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "codegen/errors.h"
#include "codegen/ir/module.h"

namespace taichi_like::codegen {

inline constexpr ir::BufferId kNoBuffer = ~ir::BufferId{0};

// For each buffer, another of the module with the same shape and element, or kNoBuffer. A sparse
// node's own buffer is paired with that of the node which holds the derivatives: what deactivates a
// cell of the one drops the derivatives in the other.
using BufferPairs = std::vector<ir::BufferId>;

// The text has the user's file and line, and the remedy.
class NotDifferentiable : public CompileError {
 public:
  using CompileError::CompileError;
};

struct AdjointOptions {
  std::function<void(std::string_view)> warn;  // where the kernel plainly overwrites what it read
  bool is_differentiable = false;              // by forward mode, which costs more code
};

// Moves gradients from what the kernel wrote to what it read. It writes none of the kernel's own
// buffers, and expects them to hold what they held when the kernel read them.
ir::Module reverse_mode(const ir::Module& module, BufferPairs gradients,
                        const AdjointOptions& options = {});

// An atomic minimum or maximum of floats. An adjoint finds its winner by computing the values again
// and comparing them with the result, so both must round alike.
bool is_float_extremum(const ir::Module& module, const ir::Instruction& at);
// The buffers that take one.
std::vector<ir::BufferId> extremum_targets(const ir::Module& module);

// Does what the kernel does, and carries a derivative along with each value.
ir::Module forward_mode(const ir::Module& module, BufferPairs duals);

// The loads of one buffer among some instructions.
struct StoppedLoads {
  ir::BufferId buffer;
  ir::Range range;
};

// Makes constants of those loads, as far as derivatives are concerned.
ir::Module stop_gradients(const ir::Module& module, std::span<const StoppedLoads> stops);

}  // namespace taichi_like::codegen
