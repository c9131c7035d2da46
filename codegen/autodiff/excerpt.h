// Copies the latest instructions of a kernel under construction into a module of their own, so that
// ti.ad.gradient and its like can run passes on a func's body.
#pragma once

#include <string_view>

#include "codegen/autodiff/autodiff.h"
#include "codegen/ir/builder.h"

namespace taichi_like::codegen {

// The module has the kernel's signature, followed by more params and buffers.
struct Excerpt {
  ir::Module module;                 // has only serial loops, and no exits or locals
  ir::BufferId inputs = kNoBuffer;   // a scratch buffer, loaded once at the start
  ir::BufferId outputs = kNoBuffer;  // a scratch buffer, stored once at the end
  std::size_t first_param = 0;
  ir::Values outer;  // the kernel's values for the params from `first_param` on
};

// Throws NotDifferentiable unless the code from `begin` on has no side effects, and gives the same
// values if it runs again. `what` names that code in the message.
void require_repeatable(const ir::Module& kernel, ir::Id begin, std::string_view what);

// Copies the code from `begin` on, which must be repeatable. All `inputs` have one type, and all
// `outputs` have one type.
Excerpt take_excerpt(ir::Builder& kernel, ir::Id begin, ir::Ids inputs, ir::Ids outputs);

}  // namespace taichi_like::codegen
