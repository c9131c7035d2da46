// From sm_90 on, two or four aligned floats take one atomic addition, which LLVM does not select.
#pragma once

#include "codegen/llvm/memory.h"

namespace taichi_like::codegen::cuda {

// Emits an atomic whose results are unused in that way, if it can, and says whether it did.
bool add_as_vectors(Emission& e, ir::Id atomic, const Place& place);

}  // namespace taichi_like::codegen::cuda
