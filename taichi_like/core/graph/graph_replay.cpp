#include "taichi_like/core/graph/graph_replay.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "runtime/cuda/cuda_stream.h"

namespace taichi_like::detail {
namespace {

// Launching a graph costs as much as several small kernels, so one graph repeats a short sequence.
constexpr std::int64_t kMostRepeatedNodes = 512;

// Adds its second argument to the word at the address in its first.
constexpr const char* kCounterKernel = R"(.version 7.0
.target sm_50
.address_size 64
.visible .entry count_random_launches(.param .align 8 .b8 arguments[16]) {
  .reg .b64 %counter, %amount;
  ld.param.u64 %counter, [arguments];
  ld.param.u64 %amount, [arguments+8];
  red.global.add.u64 [%counter], %amount;
  ret;
}
)";

}  // namespace

GraphReplay::GraphReplay(Context& context, std::span<const PreparedLaunch> sequence)
    : context_(context), device_(*context.cuda()) {
  std::size_t scratch_bytes = 0;
  for (const PreparedLaunch& launch : sequence)
    scratch_bytes = std::max(scratch_bytes, launch.variant->scratch_bytes);
  if (scratch_bytes != 0) scratch_ = device_.allocate(scratch_bytes, "scratch memory of a capture");
  if (std::ranges::any_of(sequence, &PreparedLaunch::draws)) {
    counter_ = device_.allocate(sizeof(abi::Word), "the random state of a capture");
    counter_code_ = device_.load_module(kCounterKernel);
    add_to_counter_ = counter_code_->function("count_random_launches");
  }
  for (const PreparedLaunch& launch : sequence) {
    std::vector<abi::Word> words = launch.arguments;
    if (scratch_) words[abi::kScratchWord] = scratch_->address();
    if (launch.draws) {
      words[abi::kRandomKeyWord] = draws_++;
      words[abi::kRandomCounterWord] = counter_->address();
    }
    append_graph_nodes(*launch.variant, words, sequence_);
    const std::string& name = launch.variant->module.signature.name;
    if (std::ranges::count(kernel_names_, name) == 0) kernel_names_.push_back(name);
  }
}

runtime::GraphNode GraphReplay::counter_step(abi::Word amount) const {
  return {.function = add_to_counter_, .arguments = {counter_->address(), amount}};
}

const runtime::CudaGraph& GraphReplay::graph_of(std::int64_t repeats) {
  std::unique_ptr<runtime::CudaGraph>& graph = graphs_[repeats];
  if (graph) return *graph;
  std::vector<runtime::GraphNode> nodes;
  for (std::int64_t k = 0; k < repeats; ++k) {
    for (runtime::GraphNode node : sequence_) {
      node.arguments[abi::kRandomKeyWord] += k * draws_;
      nodes.push_back(std::move(node));
    }
  }
  if (counter_) nodes.push_back(counter_step(repeats * draws_));
  graph = std::make_unique<runtime::CudaGraph>(device_.stream(),
                                               runtime::GraphPart{.nodes = std::move(nodes)});
  return *graph;
}

std::int64_t GraphReplay::queue(std::int64_t repeats) {
  if (sequence_.empty()) {
    context_.count_random_launches(repeats * draws_);
    return repeats;
  }
  // Powers of two, so that a few graphs serve every count.
  repeats =
      std::min(repeats, std::max<std::int64_t>(kMostRepeatedNodes / std::ssize(sequence_), 1));
  repeats = static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(repeats)));
  const runtime::CudaGraph& graph = graph_of(repeats);
  if (const abi::Word wanted = context_.random_counter(); counter_ && counter_value_ != wanted) {
    const runtime::GraphNode step = counter_step(wanted - counter_value_);
    device_.launch(step.call(), {kernel_names_.front()});
    counter_value_ = wanted;
  }
  graph.launch(kernel_names_);
  counter_value_ += repeats * draws_;
  context_.count_random_launches(repeats * draws_);
  return repeats;
}

}  // namespace taichi_like::detail
