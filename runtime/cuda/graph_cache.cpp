#include "runtime/cuda/graph_cache.h"

#include <algorithm>

#include "runtime/cuda/cuda_stream.h"

namespace taichi_like::runtime {
namespace {

// Building a graph costs as much as launching its nodes one by one three times.
constexpr int kSightingsBeforeBuilding = 3;
constexpr std::size_t kMostGraphs = 512;
// A graph gives way only if it has been idle for so many runs. Otherwise a program with too many
// different runs would build all the time.
constexpr std::uint64_t kIdleRunsBeforeEviction = 16 * kMostGraphs;

std::uint64_t hash_of(GraphCache::Run run) {
  std::uint64_t hash = 0;
  for (const GraphNode* node : run)
    hash = abi::random_key(hash ^ address_of(node->function.handle));
  return hash;
}

}  // namespace

bool GraphCache::launch(Run run, cuda::Handle stream) {
  ++runs_;
  const std::uint64_t hash = hash_of(run);
  auto found = graphs_.find(hash);
  const bool is_new = found == graphs_.end();
  if (is_new) {
    if (!has_recurred(hash) || !make_room()) return false;
    found = graphs_.try_emplace(hash).first;
  }
  Graph& graph = found->second;
  graph.last_use = runs_;
  if ((is_new ? build(graph, run) : update(graph, run)) &&
      owner_.attempt(owner_.driver().graph_launch, graph.executable, stream) == cuda::kSuccess) {
    return true;
  }
  destroy(graph);
  graphs_.erase(found);
  return false;
}

bool GraphCache::has_recurred(std::uint64_t hash) {
  Sightings& seen = sightings_[hash % sightings_.size()];
  if (seen.hash != hash) seen = {hash};
  if (++seen.count < kSightingsBeforeBuilding) return false;
  seen = {};
  return true;
}

bool GraphCache::make_room() {
  if (graphs_.size() < kMostGraphs) return true;
  const auto oldest = std::ranges::min_element(
      graphs_, {}, [](const auto& entry) { return entry.second.last_use; });
  if (runs_ - oldest->second.last_use < kIdleRunsBeforeEviction) return false;
  destroy(oldest->second);
  graphs_.erase(oldest);
  return true;
}

bool GraphCache::build(Graph& graph, Run run) {
  const cuda::Driver& driver = owner_.driver();
  if (owner_.attempt(driver.graph_create, &graph.outline, 0) != cuda::kSuccess) return false;
  for (const GraphNode* node : run) {
    const cuda::KernelNode kernel(node->call());
    const bool is_first = graph.handles.empty();
    cuda::Handle added = nullptr;
    if (owner_.attempt(driver.graph_add_kernel, &added, graph.outline,
                       is_first ? nullptr : &graph.handles.back(), is_first ? 0 : 1,
                       &kernel) != cuda::kSuccess) {
      return false;
    }
    graph.handles.push_back(added);
    graph.nodes.push_back(*node);
  }
  return owner_.attempt(driver.graph_instantiate, &graph.executable, graph.outline, nullptr,
                        nullptr, 0) == cuda::kSuccess;
}

// Launches of the graph that are already queued keep their arguments.
bool GraphCache::update(Graph& graph, Run run) {
  if (graph.nodes.size() != run.size()) return false;
  for (std::size_t k = 0; k < run.size(); ++k) {
    GraphNode& old = graph.nodes[k];
    const GraphNode& wanted = *run[k];
    if (old.function.handle != wanted.function.handle) return false;
    if (old.grid == wanted.grid && old.block == wanted.block && old.arguments == wanted.arguments)
      continue;
    const cuda::KernelNode kernel(wanted.call());
    if (owner_.attempt(owner_.driver().graph_set_kernel, graph.executable, graph.handles[k],
                       &kernel) != cuda::kSuccess) {
      return false;
    }
    old.assign(wanted.call());
  }
  return true;
}

void GraphCache::destroy(const Graph& graph) noexcept {
  if (graph.executable != nullptr) owner_.attempt(owner_.driver().graph_unload, graph.executable);
  if (graph.outline != nullptr) owner_.attempt(owner_.driver().graph_destroy, graph.outline);
}

void GraphCache::clear() noexcept {
  for (const auto& [hash, graph] : graphs_) destroy(graph);
  graphs_.clear();
}

}  // namespace taichi_like::runtime
