#include "runtime/cuda/block_choice.h"

#include "runtime/launch_abi.h"

namespace taichi_like::runtime {
namespace {

using abi::kWarpSize;

constexpr double kWorthwhileGain = 1.1;  // more blocks take longer to start

}  // namespace

std::uint32_t block_for_occupancy(std::uint32_t largest,
                                  const std::function<int(std::uint32_t)>& resident_blocks) {
  std::uint32_t best = largest;
  double most_threads = 0;
  for (std::uint32_t block = largest; block >= largest / 4 && block > kWarpSize; block /= 2) {
    const double threads = static_cast<double>(block) * resident_blocks(block);
    if (threads <= most_threads * kWorthwhileGain) continue;
    best = block;
    most_threads = threads;
  }
  return best;
}

std::uint32_t block_for_spread(std::uint32_t block, std::int64_t iterations, int multiprocessors,
                               bool down_to_one_warp) {
  const std::uint32_t least = down_to_one_warp ? kWarpSize : 4 * kWarpSize;
  while (block > least && iterations < std::int64_t{block} * multiprocessors) block /= 2;
  return block;
}

}  // namespace taichi_like::runtime
