// The machine that code is made for.
#pragma once

#include <cstdint>
#include <string>

namespace taichi_like::codegen {

enum class Simd : std::uint8_t { Best, Avx512, Avx2, Off };

struct Target {
  bool gpu = false;
  std::string processor;  // as LLVM names it: "znver3", "sm_90"
  std::string features;

  int stack_bytes = 1 << 20;  // for the frames of recursive functions, in each thread

  int vector_bytes = 0;     // CPU: 64 with AVX-512, 32 with AVX2, 0 for scalar code
  bool has_avx512 = false;  // CPU: even if `features` leave it out
  int sm = 0;               // GPU: 90 is sm_90
  int ptx = 0;              // GPU: 84 is PTX ISA 8.4

  bool has_vector_atomics() const { return sm >= 90 && ptx >= 81; }
};

// This machine's CPU. Throws CompileError if it lacks the instructions asked for.
Target host_target(Simd simd = Simd::Best);

// The highest GPU target that the device, the driver's PTX version and LLVM all allow.
Target cuda_target(int compute_capability, int driver_ptx);

}  // namespace taichi_like::codegen
