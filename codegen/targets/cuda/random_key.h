// A launch in a CUDA graph has fixed arguments, so it derives its random key from a device counter.
#pragma once

#include "codegen/llvm/emission.h"

namespace taichi_like::codegen::cuda {

// Defines the module's entropy, if it has any, at the start of a GPU task.
void emit_random_key(Emission& e);

}  // namespace taichi_like::codegen::cuda
