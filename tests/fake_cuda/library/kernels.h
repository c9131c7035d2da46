// What a launch does, whether it comes alone or in a graph.
#pragma once

#include "tests/fake_cuda/library/gpu.h"

namespace fake_cuda {

// Copies the parameters of a kernel that has code.
KernelLaunch prepare_launch(const Function& function, unsigned grid, unsigned block,
                            unsigned shared_bytes, void** parameters);
// A fault shows at the next wait.
void run_kernel(const KernelLaunch& launch);

}  // namespace fake_cuda
