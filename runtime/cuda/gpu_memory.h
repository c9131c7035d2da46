// The GPU's memory sources.
#pragma once

#include <memory>

#include "runtime/cuda/cuda_stream.h"
#include "runtime/memory/memory_source.h"
#include "runtime/memory/pool_choice.h"

namespace taichi_like::runtime {

// Managed memory, a stream-ordered driver pool of our own, or else plain allocations.
std::unique_ptr<MemorySource> make_gpu_memory(const std::shared_ptr<CudaStream>& stream,
                                              const DeviceInfo& probe, const PoolChoice& choice);

}  // namespace taichi_like::runtime
