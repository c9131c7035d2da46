// x86-64, with AVX2 or AVX-512 for lanes.
#pragma once

#include <memory>
#include <string>

#include "codegen/targets/cpu/host.h"

namespace taichi_like::codegen::x86 {

struct Cpu {
  std::string processor;  // as LLVM names it, such as "znver3"
  std::string features;   // that LLVM may use
  int vector_bytes = 0;   // 64 with AVX-512, 32 with AVX2, 0 for scalar code
  // True even if `features` disable AVX-512. Code of every width must then round like the widest.
  bool has_avx512 = false;

  bool may_use(const char* feature) const {
    return features.find(std::string("+") + feature) != std::string::npos;
  }
};

// Describes the host. Throws CompileError if it lacks the requested instructions.
Cpu host_cpu(cpu::Simd simd);

std::unique_ptr<Target> make_target(const Cpu& cpu);

}  // namespace taichi_like::codegen::x86
