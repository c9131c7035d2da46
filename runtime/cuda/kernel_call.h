// One launch of a GPU function, whose only parameter is its argument block.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "runtime/launch_abi.h"

namespace taichi_like::runtime {

// An entry point, valid while its module lives.
struct CudaFunction {
  void* handle = nullptr;
  std::uint32_t shared_bytes = 0;  // dynamic shared memory for each block
};

struct KernelCall {
  CudaFunction function;
  std::uint32_t grid = 1;
  std::uint32_t block = 1;
  std::span<const abi::Word> arguments;
};

// A call that owns its arguments.
struct GraphNode {
  CudaFunction function;
  std::uint32_t grid = 1;
  std::uint32_t block = 1;
  std::vector<abi::Word> arguments;

  KernelCall call() const { return {function, grid, block, arguments}; }
  // Reuses the memory of the arguments.
  void assign(const KernelCall& call) {
    function = call.function;
    grid = call.grid;
    block = call.block;
    arguments.assign(call.arguments.begin(), call.arguments.end());
  }
};

}  // namespace taichi_like::runtime
