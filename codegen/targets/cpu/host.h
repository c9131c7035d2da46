// The CPU that this process runs on. The folder of the family that it is built for defines this.
#pragma once

#include <cstdint>
#include <memory>

#include "codegen/targets/target.h"

namespace taichi_like::codegen::cpu {

enum class Simd : std::uint8_t { Best, Avx512, Avx2, Off };

// Throws CompileError if the CPU lacks the instructions asked for.
std::unique_ptr<Target> host_target(Simd simd = Simd::Best);

// Whether the CPU has a fused multiply-add. Without the instruction, one is a slow call.
bool host_has_fma();

}  // namespace taichi_like::codegen::cpu
