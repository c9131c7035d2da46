// The function around a task's code: how each arch walks the iterations of a parallel loop.
#pragma once

#include "codegen/llvm/emission.h"

namespace taichi_like::codegen {

// Adds an abi::CpuTask.
void emit_cpu_task(const Unit& unit, std::size_t index);

// Adds a CUDA kernel that takes the argument block by value.
void emit_gpu_task(const Unit& unit, std::size_t index);

}  // namespace taichi_like::codegen
