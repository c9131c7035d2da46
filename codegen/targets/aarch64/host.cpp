// What cpu/host.h declares, in a library that is built for AArch64.
#ifdef __aarch64__

#include "codegen/targets/aarch64/aarch64_target.h"

namespace taichi_like::codegen::cpu {

std::unique_ptr<Target> host_target(Simd simd) {
  return aarch64::make_target(aarch64::host_cpu(simd));
}

bool host_has_fma() { return true; }

std::vector<Helper> host_helpers() { return {}; }

}  // namespace taichi_like::codegen::cpu

#endif
