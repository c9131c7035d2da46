// Cuts a front end's module into segments, each of which can be compiled and launched as a kernel.
// No pass then has to know that a run of parallel loops may repeat, or overlap with another.
#pragma once

#include <vector>

#include "codegen/ir/module.h"

namespace taichi_like::codegen {

// A segment ends at each store to `marker`, all of which must be at the top level. A store of the
// constant 0 is dropped. All segments have the same signature, but only the last has results. It
// has further Field buffers, through which values pass from one segment to a later one.
std::vector<ir::Module> cut_segments(const ir::Module& module, ir::BufferId marker);

}  // namespace taichi_like::codegen
