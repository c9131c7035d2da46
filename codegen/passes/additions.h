// The passes that rearrange additions to memory, of which adjoints are mostly made.
#pragma once

#include "codegen/ir/module.h"

namespace taichi_like::codegen {

// These two run before there are tasks.
ir::Module sink_additions(ir::Module module);
ir::Module gather_stencils(ir::Module module);
// This one needs plans, and lowered layouts.
ir::Module join_rows(ir::Module module);

}  // namespace taichi_like::codegen
