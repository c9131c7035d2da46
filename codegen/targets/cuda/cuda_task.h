// Emits one task as a CUDA kernel that takes the argument block by value.
#pragma once

#include "codegen/llvm/emission.h"

namespace taichi_like::codegen::cuda {

void emit_task(const Unit& unit, std::size_t index);

}  // namespace taichi_like::codegen::cuda
