// From sm_90 on, one atomic can add two or four aligned floats. LLVM does not select it.
#pragma once

#include "codegen/llvm/memory.h"

namespace taichi_like::codegen::cuda {

// Emits an atomic whose results are unused as vector atomics, if possible. Returns whether it did.
bool add_as_vectors(Emission& e, ir::Id atomic, const Place& place, const ValueList& values);

}  // namespace taichi_like::codegen::cuda
