// Recognises reductions that a parallel loop writes as a load and a store of a shared location: `s
// = s + x`, `p *= x`, `m = max(m, x)` or `if x > m: m = x`. The loaded value feeds only that store,
// so the load can be replaced by the operation's identity, and the store by an atomic.
#pragma once

#include <map>

#include "codegen/analysis/sharing.h"

namespace taichi_like::codegen {

// The reduction operator for each scalar that such a load or store accesses.
std::map<Sharing::Scalar, ir::Op> find_spelled_reductions(const ir::Module& module, ir::Id loop,
                                                          const Uses& uses);

}  // namespace taichi_like::codegen
