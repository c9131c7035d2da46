// Graphs and events. As elsewhere, a call that releases something does so even when it fails.
#include <algorithm>
#include <span>

#include "tests/fake_cuda/library/kernels.h"

using namespace fake_cuda;

namespace {

struct KernelNode {
  const Function* function;
  std::array<unsigned, 3> grid, block;
  unsigned shared_bytes;
  void** parameters;
};

}  // namespace

extern "C" {
#pragma GCC visibility push(default)

int cuGraphCreate(void** graph, unsigned flags) {
  const Call call(__func__, Needs::kContext);
  if (flags != 0) return call.misuse("flags must be 0");
  if (!call.result()) gpu().graphs[*graph = new_handle()] = {};
  return call.result();
}

int cuGraphDestroy(void* graph) {
  const Call call(__func__, Needs::kContext);
  return gpu().graphs.erase(graph) ? call.result() : call.misuse("no such graph", 400);
}

int cuGraphAddKernelNode(void** node, void* graph, void* const* before, std::size_t count,
                         const KernelNode* kernel) {
  const Call call(__func__, Needs::kContext);
  if (!gpu().graphs.contains(graph)) return call.misuse("no such graph", 400);
  if (call.result()) return call.result();
  Graph& outline = gpu().graphs[graph];
  // Each node runs as early as it may, so that a missing dependency gives a wrong result.
  std::ptrdiff_t place = 0;
  for (void* const earlier : std::span(before, count)) {
    const auto found = std::ranges::find(outline.nodes, earlier);
    if (found == outline.nodes.end()) return call.misuse("no such node", 400);
    place = std::max(place, found - outline.nodes.begin() + 1);
  }
  if (kernel->grid[0] == 0) return call.misuse("an empty grid");
  outline.kernels.insert(outline.kernels.begin() + place,
                         prepare_launch(*kernel->function, kernel->grid[0], kernel->block[0],
                                        kernel->shared_bytes, kernel->parameters));
  outline.nodes.insert(outline.nodes.begin() + place, *node = new_handle());
  return 0;
}

int cuGraphInstantiate_v2(void** executable, void* graph, void** /*bad_node*/, char* /*log*/,
                          std::size_t /*log_bytes*/) {
  const Call call(__func__, Needs::kContext);
  if (!gpu().graphs.contains(graph)) return call.misuse("no such graph", 400);
  if (!call.result()) gpu().executable_graphs[*executable = new_handle()] = gpu().graphs[graph];
  return call.result();
}

int cuGraphExecKernelNodeSetParams(void* executable, void* node, const KernelNode* kernel) {
  const Call call(__func__, Needs::kContext);
  if (!gpu().executable_graphs.contains(executable)) return call.misuse("no such graph", 400);
  Graph& graph = gpu().executable_graphs[executable];
  const auto found = std::ranges::find(graph.nodes, node);
  const bool has_outline = std::ranges::any_of(gpu().graphs, [&](const auto& outline) {
    return std::ranges::count(outline.second.nodes, node) != 0;
  });
  if (found == graph.nodes.end() || !has_outline) return call.misuse("no such node", 400);
  if (kernel->grid[0] == 0) return call.misuse("an empty grid");
  if (call.result()) return call.result();
  graph.kernels[found - graph.nodes.begin()] =
      prepare_launch(*kernel->function, kernel->grid[0], kernel->block[0], kernel->shared_bytes,
                     kernel->parameters);
  return 0;
}

int cuGraphExecDestroy(void* executable) {
  const Call call(__func__, Needs::kContext);
  return gpu().executable_graphs.erase(executable) ? call.result()
                                                   : call.misuse("no such graph", 400);
}

int cuGraphLaunch(void* executable, void* stream) {
  const Call call(__func__, Needs::kContext);
  if (!gpu().executable_graphs.contains(executable)) return call.misuse("no such graph", 400);
  if (!gpu().streams.contains(stream)) return call.misuse("no such stream", 400);
  if (call.result()) return call.result();
  gpu().busy = true;
  for (const KernelLaunch& launch : gpu().executable_graphs[executable].kernels) run_kernel(launch);
  return 0;
}

int cuEventCreate(void** event, unsigned flags) {
  const Call call(__func__, Needs::kContext);
  if (flags != 0 && flags != 2) return call.misuse("flags must be 0, or 2 for no timing");
  if (!call.result()) gpu().events.insert(*event = new_handle());
  return call.result();
}

int cuEventDestroy_v2(void* event) {
  const Call call(__func__, Needs::kContext);
  return gpu().events.erase(event) ? call.result() : call.misuse("no such event", 400);
}

int cuEventRecord(void* event, void* /*stream*/) {
  const Call call(__func__, Needs::kContext);
  gpu().busy = true;
  return gpu().events.contains(event) ? call.result() : call.misuse("no such event", 400);
}

int cuEventSynchronize(void* event) {
  const Call call(__func__, Needs::kContext);
  return gpu().events.contains(event) ? call.result() : call.misuse("no such event", 400);
}

int cuStreamWaitEvent(void* /*stream*/, void* event, unsigned flags) {
  const Call call(__func__, Needs::kContext);
  if (flags != 0) return call.misuse("flags must be 0");
  return gpu().events.contains(event) ? call.result() : call.misuse("no such event", 400);
}

// Everything takes a millisecond.
int cuEventElapsedTime(float* milliseconds, void* start, void* end) {
  const Call call(__func__, Needs::kContext);
  if (!gpu().events.contains(start) || !gpu().events.contains(end)) {
    return call.misuse("no such event", 400);
  }
  if (!call.result()) *milliseconds = 1;
  return call.result();
}

#pragma GCC visibility pop
}
