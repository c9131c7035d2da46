// A fixed sequence of launches that the driver queues in one call.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "runtime/cuda/cuda_device.h"

namespace taichi_like::runtime {

struct GraphNode {
  CudaFunction function;
  std::uint32_t grid = 1;
  std::uint32_t block = 1;
  std::vector<abi::Word> arguments;
};

// It may outlive its device and its functions, and may be destroyed while it runs.
class CudaGraph {
 public:
  // Each node waits for the one before it.
  CudaGraph(std::shared_ptr<CudaStream> stream, std::span<const GraphNode> nodes);
  ~CudaGraph();
  CudaGraph(const CudaGraph&) = delete;
  CudaGraph& operator=(const CudaGraph&) = delete;

  // Queues it. `kernel_names` are for fault reports.
  void launch(std::span<const std::string> kernel_names) const;

 private:
  std::shared_ptr<CudaStream> stream_;
  void* handle_ = nullptr;
};

}  // namespace taichi_like::runtime
