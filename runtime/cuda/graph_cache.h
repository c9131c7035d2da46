// CUDA graphs for the runs of launches that keep recurring. A run is recognised by its functions
// alone, since the arguments of a graph's nodes can change for a tenth of the cost of a launch.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <unordered_map>
#include <vector>

#include "runtime/cuda/driver.h"

namespace taichi_like::runtime {

class CudaStream;

// Not thread-safe.
class GraphCache {
 public:
  using Run = std::span<const GraphNode* const>;

  explicit GraphCache(CudaStream& owner) : owner_(owner) {}

  // Queues the run as one graph. Returns false, with nothing queued, if it has none.
  bool launch(Run run, cuda::Handle stream);
  // Destroys every graph.
  void clear() noexcept;

 private:
  struct Graph {
    std::vector<GraphNode> nodes;       // as they were last launched
    std::vector<cuda::Handle> handles;  // of the nodes in `outline`
    cuda::Handle outline = nullptr;
    cuda::Handle executable = nullptr;
    std::uint64_t last_use = 0;
  };
  struct Sightings {
    std::uint64_t hash = 0;
    int count = 0;
  };

  bool has_recurred(std::uint64_t hash);
  bool make_room();
  bool build(Graph& graph, Run run);
  bool update(Graph& graph, Run run);
  void destroy(const Graph& graph) noexcept;

  CudaStream& owner_;
  std::unordered_map<std::uint64_t, Graph> graphs_;
  // Fixed in size, so that runs which never recur take no memory.
  std::array<Sightings, 4096> sightings_{};
  std::uint64_t runs_ = 0;
};

}  // namespace taichi_like::runtime
