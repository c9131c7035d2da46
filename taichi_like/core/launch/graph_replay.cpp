#include "taichi_like/core/launch/graph_replay.h"

#include <algorithm>
#include <bit>
#include <utility>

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

GraphReplay::GraphReplay(Context& context, std::span<const PreparedLaunch> round)
    : context_(context), device_(*context.cuda()) {
  std::size_t scratch_bytes = 0;
  for (const PreparedLaunch& launch : round)
    scratch_bytes = std::max(scratch_bytes, launch.variant->scratch_bytes);
  if (scratch_bytes != 0) scratch_ = device_.allocate(scratch_bytes, "scratch memory of a capture");
  if (std::ranges::any_of(round, &PreparedLaunch::draws)) {
    counter_ = device_.allocate(sizeof(abi::Word), "the random state of a capture");
    counter_code_ = device_.load_module(kCounterKernel);
    add_to_counter_ = counter_code_->function("count_random_launches");
  }
  for (const PreparedLaunch& launch : round) {
    std::vector<abi::Word> words = launch.arguments;
    if (scratch_) words[abi::kScratchWord] = scratch_->address();
    if (launch.draws) {
      words[abi::kRandomKeyWord] = draws_++;
      words[abi::kRandomCounterWord] = counter_->address();
    }
    append_graph_nodes(*launch.variant, words, round_);
    const std::string& name = launch.variant->module.signature.name;
    if (std::ranges::count(kernel_names_, name) == 0) kernel_names_.push_back(name);
  }
}

runtime::GraphNode GraphReplay::counter_step(abi::Word amount) const {
  return {.function = add_to_counter_, .arguments = {counter_->address(), amount}};
}

const runtime::CudaGraph& GraphReplay::graph_of(std::int64_t rounds) {
  std::unique_ptr<runtime::CudaGraph>& graph = graphs_[rounds];
  if (graph) return *graph;
  std::vector<runtime::GraphNode> nodes;
  for (std::int64_t k = 0; k < rounds; ++k) {
    for (runtime::GraphNode node : round_) {
      node.arguments[abi::kRandomKeyWord] += k * draws_;
      nodes.push_back(std::move(node));
    }
  }
  if (counter_) nodes.push_back(counter_step(rounds * draws_));
  graph = std::make_unique<runtime::CudaGraph>(device_.stream(), nodes);
  return *graph;
}

std::int64_t GraphReplay::queue(std::int64_t rounds) {
  if (round_.empty()) {
    context_.count_random_launches(rounds * draws_);
    return rounds;
  }
  // Powers of two, so that a few graphs serve every count.
  rounds = std::min(rounds, std::max<std::int64_t>(kMostRepeatedNodes / std::ssize(round_), 1));
  rounds = static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(rounds)));
  const runtime::CudaGraph& graph = graph_of(rounds);
  if (const abi::Word wanted = context_.random_counter(); counter_ && counter_value_ != wanted) {
    const runtime::GraphNode step = counter_step(wanted - counter_value_);
    device_.launch(step.function, step.grid, step.block, step.arguments, kernel_names_.front());
    counter_value_ = wanted;
  }
  graph.launch(kernel_names_);
  counter_value_ += rounds * draws_;
  context_.count_random_launches(rounds * draws_);
  return rounds;
}

}  // namespace taichi_like::detail
