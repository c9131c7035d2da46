// Repeats a fixed sequence of launches as CUDA graphs. Everything here needs the launch mutex.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "runtime/cuda/cuda_graph.h"
#include "taichi_like/core/launch/executor.h"

namespace taichi_like::detail {

class GraphReplay {
 public:
  // The kernels must outlive this, and must not print or check anything.
  GraphReplay(Context& context, std::span<const PreparedLaunch> sequence);

  // Queues between one and `repeats` runs of the sequence, and returns how many.
  std::int64_t queue(std::int64_t repeats);

 private:
  const runtime::CudaGraph& graph_of(std::int64_t repeats);
  runtime::GraphNode counter_step(abi::Word amount) const;

  Context& context_;
  runtime::CudaDevice& device_;
  std::vector<runtime::GraphNode> sequence_;
  std::vector<std::string> kernel_names_;
  std::shared_ptr<runtime::Allocation> scratch_;  // separate, since the context's may move

  // Used only if the sequence draws random numbers.
  std::uint64_t draws_ = 0;  // how many of its launches do
  std::shared_ptr<runtime::Allocation> counter_;
  abi::Word counter_value_ = 0;  // its value after all queued work has run
  std::unique_ptr<runtime::CudaModule> counter_code_;
  runtime::CudaFunction add_to_counter_;

  std::map<std::int64_t, std::unique_ptr<runtime::CudaGraph>> graphs_;  // by repeat count
};

}  // namespace taichi_like::detail
