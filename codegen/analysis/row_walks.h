// Decides which inner loops to leave to LLVM's loop vectoriser.
#pragma once

#include "codegen/ir/module.h"

namespace taichi_like::codegen {

// Whether this is a For with no loop inside it.
bool is_innermost_for(const ir::Module& module, ir::Id id);

// Whether LLVM vectorises this For well: it has many iterations, each access is invariant or has
// unit stride, and it carries only reductions. Indices must be logical.
bool is_row_walk(const ir::Module& module, ir::Id loop);

// Whether a task is short enough for LLVM's loop passes, which are quadratic in the number of
// loops.
bool suits_loop_passes(const ir::Module& module, ir::Id task);

// Whether a task has a small For with a short-stride access, and all indices in its innermost loops
// have constant strides. Layouts must be lowered.
bool has_walking_loop(const ir::Module& module, ir::Id task);

}  // namespace taichi_like::codegen
