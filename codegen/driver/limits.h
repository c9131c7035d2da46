// The limits of generated code, checked before LLVM or a thread's stack can run into them.
#pragma once

#include "codegen/ir/module.h"
#include "codegen/targets/launch_plan.h"
#include "codegen/targets/target.h"

namespace taichi_like::codegen {

// Throws CompileError, naming the limit and the remedy.
void check_limits(const ir::Module& module, const LaunchPlan& plan, const Target& target);

}  // namespace taichi_like::codegen
