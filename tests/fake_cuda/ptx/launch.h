// Runs a kernel on the calling thread: one block after another, and a block's warps in turns.
#pragma once

#include "tests/fake_cuda/ptx/program.h"

namespace fake_cuda::ptx {

// The host's view of a range of global memory, or null if it is not inside one allocation.
using GlobalMemory = std::byte* (*)(Word address, std::size_t bytes);

struct Launch {
  Program& program;
  const Kernel& kernel;
  std::uint32_t grid, block;
  std::size_t shared_bytes;
  GlobalMemory global;
  std::uint32_t seed;  // of the order of blocks and warps
};

// The parameters are in the program's data. Throws Fault.
void run(const Launch& launch);

}  // namespace fake_cuda::ptx
