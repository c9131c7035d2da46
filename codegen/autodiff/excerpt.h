// The last instructions of a kernel that is being built, as a module that passes can work on.
#pragma once

#include <string_view>

#include "codegen/autodiff/autodiff.h"
#include "codegen/ir/builder.h"

namespace taichi_like::codegen {

// It has the kernel's signature, with more params and buffers behind those of the kernel.
struct Excerpt {
  ir::Module module;                 // with serial loops, no exits and no locals
  ir::BufferId inputs = kNoBuffer;   // loaded once, at the start
  ir::BufferId outputs = kNoBuffer;  // stored once, at the end
  std::size_t first_param = 0;
  ir::Values outer;  // the kernel's value for each param from that one on
};

// Throws NotDifferentiable unless the code from `begin` on can run a second time and give the same
// values. `what` names that code.
void require_repeatable(const ir::Module& kernel, ir::Id begin, std::string_view what);

// The code from `begin` on, which must be repeatable. `inputs` have one type, and so do `outputs`.
Excerpt take_excerpt(ir::Builder& kernel, ir::Id begin, ir::Ids inputs, ir::Ids outputs);

}  // namespace taichi_like::codegen
