// Loads PTX through the driver's linker, which compiles each function separately.
#pragma once

#include <string>

#include "runtime/cuda/cuda_stream.h"

namespace taichi_like::runtime {

// Returns null on any failure. The caller then loads the PTX whole, which works or reports the
// error.
cuda::Handle link_module(CudaStream& stream, const std::string& ptx);

}  // namespace taichi_like::runtime
