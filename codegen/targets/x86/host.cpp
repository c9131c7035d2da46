// What cpu/host.h declares, in a library that is built for x86-64.
#ifdef __x86_64__

#include "codegen/targets/x86/x86_target.h"

// libgcc has no header.
// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" {
void __extendhfsf2();
void __extendhfdf2();
void __truncsfhf2();
void __truncdfhf2();
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

namespace taichi_like::codegen::cpu {

std::unique_ptr<Target> host_target(Simd simd) { return x86::make_target(x86::host_cpu(simd)); }

bool host_has_fma() { return __builtin_cpu_supports("fma"); }

// A CPU may lack these conversions of f16, and so may the libgcc of an old system.
std::vector<Helper> host_helpers() {
  return {{"__extendhfsf2", &__extendhfsf2},
          {"__extendhfdf2", &__extendhfdf2},
          {"__truncsfhf2", &__truncsfhf2},
          {"__truncdfhf2", &__truncdfhf2}};
}

}  // namespace taichi_like::codegen::cpu

#endif
