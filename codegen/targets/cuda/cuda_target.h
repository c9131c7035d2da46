// NVIDIA's GPUs, as PTX for their driver to compile.
#pragma once

#include <memory>
#include <string_view>

#include "codegen/targets/target.h"

namespace taichi_like::codegen::cuda {

struct Isa {
  int sm = 0;   // 90 is sm_90
  int ptx = 0;  // 84 is PTX ISA 8.4
};

// The newest ISA that the device, its driver and LLVM all support. Throws CompileError if none.
Isa choose_isa(int compute_capability, int driver_ptx);

// `stack_bytes` is each thread's stack size for recursion.
std::unique_ptr<Target> make_target(Isa isa, int stack_bytes);

// Whether this PTX has a task so long that it was outlined into a chain of functions.
bool is_in_pieces(std::string_view ptx);

}  // namespace taichi_like::codegen::cuda
