// Finds out whether a GPU is usable, and what it can do.
#pragma once

#include <memory>

#include "runtime/cuda/cuda_stream.h"
#include "runtime/device_info.h"

namespace taichi_like::runtime {

// A GPU that has run a trial kernel. The members of `info` that describe the pool are not set yet.
struct ProbedGpu {
  std::shared_ptr<CudaStream> stream;
  DeviceInfo info;
};

// Throws ArchUnavailableError with a one-line reason; SettingError if `device_id` is too large; or
// DeviceLostError in a child that was forked after CUDA started.
ProbedGpu probe_gpu(int device_id);

// The newest PTX ISA that a driver accepts: 12040 (CUDA 12.4) gives 84 (PTX 8.4).
int newest_ptx_version(int driver_version);

}  // namespace taichi_like::runtime
