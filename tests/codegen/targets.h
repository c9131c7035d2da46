// Targets that are the same on every machine, and the passes alone.
#pragma once

#include "codegen/driver/compile.h"
#include "codegen/targets/cuda/cuda_target.h"
#include "codegen/targets/x86/x86_target.h"

namespace taichi_like::codegen {

inline const Target& avx2() {
  static const auto kTarget = x86::make_target({"haswell", "+avx2,+fma", 32});
  return *kTarget;
}

inline std::unique_ptr<Target> gpu(int compute_capability = 80, int driver_ptx = 81) {
  return cuda::make_target(cuda::choose_isa(compute_capability, driver_ptx), 4096);
}

inline Artifact lower(const ir::Module& module, const Target& target,
                      const CompileOptions& options = {}) {
  return compile(module, target, options, {.needs_code = [](const Artifact&) { return false; }});
}

}  // namespace taichi_like::codegen
