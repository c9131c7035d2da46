// Finds the loads and stores of a parallel loop that spell out a reduction into a shared place:
// `s = s + x`, `p *= x`, `m = max(m, x)` or `if x > m: m = x`. Such a load is used for nothing but
// the store that follows it, so it may give the operation's identity if that store is an atomic.
#pragma once

#include <map>

#include "codegen/analysis/sharing.h"

namespace taichi_like::codegen {

// The combining operation of each such scalar.
std::map<Sharing::Scalar, ir::Op> find_spelled_reductions(const ir::Module& module, ir::Id loop,
                                                          const Uses& uses);

}  // namespace taichi_like::codegen
