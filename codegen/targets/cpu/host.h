// The host CPU. The folder of the CPU family that the library is built for defines these functions.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "codegen/targets/target.h"

namespace taichi_like::codegen::cpu {

enum class Simd : std::uint8_t { Best, Avx512, Avx2, Off };

// Throws CompileError if the CPU lacks the instructions asked for.
std::unique_ptr<Target> host_target(Simd simd = Simd::Best);

// Whether the CPU has a fused multiply-add instruction. Without it, fma is a slow library call.
bool host_has_fma();

// A function of the compiler's runtime that generated code may call.
struct Helper {
  const char* name;
  void (*address)();
};
std::vector<Helper> host_helpers();

}  // namespace taichi_like::codegen::cpu
