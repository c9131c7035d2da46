// Launches, with loops and branches, that the driver queues in one call.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "runtime/cuda/cuda_device.h"

namespace taichi_like::runtime {

// A run of nodes, and then its parts.
struct GraphPart {
  enum class Kind : std::uint8_t {
    kSequence,
    kLoop,      // a sequence that runs again whenever it leaves 1 in the i32 at `flag`
    kBranches,  // the parts may overlap
  };
  Kind kind = Kind::kSequence;
  std::vector<GraphNode> nodes;
  std::vector<GraphPart> parts;
  Address flag = 0;
};

// Whether this GPU and its driver can run a graph that has loops.
bool has_graph_loops(const CudaDevice& device);

// It may outlive its device and its functions, and may be destroyed while it runs.
class CudaGraph {
 public:
  CudaGraph(std::shared_ptr<CudaStream> stream, const GraphPart& whole);
  ~CudaGraph();
  CudaGraph(const CudaGraph&) = delete;
  CudaGraph& operator=(const CudaGraph&) = delete;

  // Queues it. `kernel_names` are for fault reports.
  void launch(std::span<const std::string> kernel_names) const;

 private:
  using Nodes = std::vector<void*>;

  // Each of these adds to `graph` after the nodes in `last`, and returns the new last ones.
  Nodes add(void* graph, Nodes last, const GraphPart& part);
  Nodes add_sequence(void* graph, Nodes last, const GraphPart& part);
  Nodes add_loop(void* graph, const Nodes& last, const GraphPart& part);
  Nodes add_node(void* graph, const Nodes& last, const GraphNode& node);

  std::shared_ptr<CudaStream> stream_;
  std::unique_ptr<CudaModule> condition_code_;
  void* handle_ = nullptr;
};

}  // namespace taichi_like::runtime
