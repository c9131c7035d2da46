// Graphs are built node by node: stream capture would make another library's device-wide wait fail.
#include "runtime/cuda/cuda_graph.h"

#include <utility>

#include "runtime/cuda/cuda_stream.h"

namespace taichi_like::runtime {
namespace {

// Owns the CUgraph, which is not needed once it has been instantiated.
struct Outline {
  ~Outline() {
    if (handle != nullptr) stream.attempt(stream.driver().graph_destroy, handle);
  }

  CudaStream& stream;
  cuda::Handle handle = nullptr;
};

}  // namespace

CudaGraph::CudaGraph(std::shared_ptr<CudaStream> stream, std::span<const GraphNode> nodes)
    : stream_(std::move(stream)) {
  const cuda::Driver& driver = stream_->driver();
  Outline outline{*stream_};
  stream_->call(driver.graph_create, &outline.handle, 0);
  cuda::Handle last = nullptr;
  for (const GraphNode& node : nodes) {
    void* parameter = const_cast<abi::Word*>(node.arguments.data());
    const cuda::KernelNode kernel{.function = node.function.handle,
                                  .grid = {node.grid, 1, 1},
                                  .block = {node.block, 1, 1},
                                  .shared_bytes = node.function.shared_bytes,
                                  .parameters = &parameter};
    const cuda::Handle previous = last;
    stream_->call(driver.graph_add_kernel, &last, outline.handle,
                  previous == nullptr ? nullptr : &previous, previous == nullptr ? 0 : 1, &kernel);
  }
  stream_->call(driver.graph_instantiate, &handle_, outline.handle, nullptr, nullptr, 0);
}

CudaGraph::~CudaGraph() { stream_->attempt(stream_->driver().graph_unload, handle_); }

void CudaGraph::launch(std::span<const std::string> kernel_names) const {
  stream_->launch_graph(handle_, kernel_names);
}

}  // namespace taichi_like::runtime
