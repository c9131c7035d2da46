#include "tests/fake_cuda/library/kernels.h"

#include <algorithm>
#include <cstdio>

#include "tests/fake_cuda/ptx/launch.h"

namespace fake_cuda {

KernelLaunch prepare_launch(const Function& function, unsigned grid, unsigned block,
                            unsigned shared_bytes, void** parameters) {
  KernelLaunch launch{function, grid, block, shared_bytes};
  if (!function.code) return launch;
  for (const ptx::Variable& parameter : function.code->kernels.at(function.name).parameters) {
    const auto* bytes = static_cast<const std::byte*>(*parameters++);
    launch.parameters.emplace_back(bytes, bytes + parameter.bytes);
  }
  return launch;
}

void run_kernel(const KernelLaunch& launch) {
  Gpu& state = gpu();
  const auto& [name, code] = launch.function;
  state.busy = true;
  if (name != "probe" && (state.faulting_kernel == "*" || state.faulting_kernel == name)) {
    state.pending_fault = 700;
  }
  if (!code || !state.kernels_run || state.pending_fault != 0) return;
  const ptx::Kernel& kernel = code->kernels.at(name);
  for (std::size_t k = 0; k < launch.parameters.size(); ++k) {
    std::ranges::copy(launch.parameters[k], &code->data[kernel.parameters[k].offset]);
  }
  try {
    ptx::run(
        {*code, kernel, launch.grid, launch.block, launch.shared_bytes, resolve, ++state.launches});
  } catch (const ptx::Fault& fault) {
    std::fprintf(stderr, "fake libcuda: %s: %s\n", name.c_str(), fault.what());
    state.pending_fault = fault.code;
  }
}

}  // namespace fake_cuda
