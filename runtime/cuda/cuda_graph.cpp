// Graphs are built node by node: stream capture would make another library's device-wide wait fail.
#include "runtime/cuda/cuda_graph.h"

#include <set>
#include <utility>

#include "runtime/cuda/cuda_stream.h"

namespace taichi_like::runtime {
namespace {

// Its arguments are a loop's condition, and the address of the flag. With no address it sets the
// condition, since an inner loop must start again in each iteration of the outer one.
constexpr const char* kConditionKernel = R"(.version 8.3
.target sm_90
.address_size 64
.extern .func cudaGraphSetConditional(.param .b64 condition, .param .b32 value);
.visible .entry set_condition(.param .align 8 .b8 arguments[16]) {
  .reg .b64 %condition, %flag;
  .reg .b32 %value;
  .reg .pred %has_flag, %repeats;
  ld.param.u64 %condition, [arguments];
  ld.param.u64 %flag, [arguments+8];
  mov.u32 %value, 1;
  setp.ne.u64 %has_flag, %flag, 0;
  @%has_flag ld.global.u32 %value, [%flag];
  setp.eq.u32 %repeats, %value, 1;
  selp.u32 %value, 1, 0, %repeats;
  {
    .param .b64 condition;
    .param .b32 value;
    st.param.b64 [condition], %condition;
    st.param.b32 [value], %value;
    call.uni cudaGraphSetConditional, (condition, value);
  }
  ret;
}
)";

// Owns the CUgraph, which is not needed once it has been instantiated.
struct Outline {
  ~Outline() {
    if (handle != nullptr) stream.attempt(stream.driver().graph_destroy, handle);
  }

  CudaStream& stream;
  cuda::Handle handle = nullptr;
};

}  // namespace

// Loops nest from CUDA 12.4 on.
bool has_graph_loops(const CudaDevice& device) {
  return device.stream()->driver().has_conditions && device.info().driver_version >= 12040 &&
         device.info().compute_capability >= 90;
}

CudaGraph::CudaGraph(std::shared_ptr<CudaStream> stream, const GraphPart& whole)
    : stream_(std::move(stream)) {
  const cuda::Driver& driver = stream_->driver();
  Outline outline{*stream_};
  stream_->call(driver.graph_create, &outline.handle, 0);
  add(outline.handle, {}, whole);
  stream_->call(driver.graph_instantiate, &handle_, outline.handle, nullptr, nullptr, 0);
}

CudaGraph::Nodes CudaGraph::add(void* graph, Nodes last, const GraphPart& part) {
  if (part.kind == GraphPart::Kind::kSequence) return add_sequence(graph, std::move(last), part);
  if (part.kind == GraphPart::Kind::kLoop) return add_loop(graph, last, part);
  std::set<void*> ends;
  for (const GraphPart& branch : part.parts) {
    const Nodes end = add(graph, last, branch);
    ends.insert(end.begin(), end.end());
  }
  return {ends.begin(), ends.end()};
}

CudaGraph::Nodes CudaGraph::add_sequence(void* graph, Nodes last, const GraphPart& part) {
  for (const GraphNode& node : part.nodes) last = add_node(graph, last, node);
  for (const GraphPart& inner : part.parts) last = add(graph, std::move(last), inner);
  return last;
}

CudaGraph::Nodes CudaGraph::add_loop(void* graph, const Nodes& last, const GraphPart& part) {
  const cuda::Driver& driver = stream_->driver();
  if (!condition_code_)
    condition_code_ = std::make_unique<CudaModule>(stream_, kConditionKernel, Assembly::kWhole);
  cuda::LoopNode loop{.context = stream_->context()};
  stream_->call(driver.condition_create, &loop.condition, graph, loop.context, 0, 0);
  GraphNode setter{.function = condition_code_->function("set_condition"),
                   .arguments = {loop.condition, 0}};
  const Nodes start = add_node(graph, last, setter);
  cuda::Handle added = nullptr;
  stream_->call(driver.graph_add_loop, &added, graph, start.data(), start.size(), &loop);
  setter.arguments.back() = part.flag;
  add_node(loop.bodies[0], add_sequence(loop.bodies[0], {}, part), setter);
  return {added};
}

CudaGraph::Nodes CudaGraph::add_node(void* graph, const Nodes& last, const GraphNode& node) {
  const cuda::KernelNode kernel(node.call());
  cuda::Handle added = nullptr;
  stream_->call(stream_->driver().graph_add_kernel, &added, graph,
                last.empty() ? nullptr : last.data(), last.size(), &kernel);
  return {added};
}

CudaGraph::~CudaGraph() { stream_->attempt(stream_->driver().graph_unload, handle_); }

void CudaGraph::launch(std::span<const std::string> kernel_names) const {
  stream_->launch_graph(handle_, kernel_names);
}

}  // namespace taichi_like::runtime
