// AArch64, with NEON for lanes. A mask is a vector of whole lanes.
#pragma once

#include <memory>
#include <string>

#include "codegen/targets/cpu/host.h"

namespace taichi_like::codegen::aarch64 {

inline constexpr int kNeonBytes = 16;

struct Cpu {
  std::string processor;  // as LLVM names it, such as "neoverse-v2"
  std::string features;   // beyond that processor's
  int vector_bytes = 0;   // kNeonBytes, or 0 for scalar code
};

// Describes the host. Throws CompileError for another family's instructions.
Cpu host_cpu(cpu::Simd simd);

std::unique_ptr<Target> make_target(const Cpu& cpu);

}  // namespace taichi_like::codegen::aarch64
