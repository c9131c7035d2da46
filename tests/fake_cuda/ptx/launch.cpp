#include "tests/fake_cuda/ptx/launch.h"

#include <algorithm>
#include <numeric>
#include <random>

#include "tests/fake_cuda/ptx/warp.h"

namespace fake_cuda::ptx {
namespace {

std::vector<std::uint32_t> shuffled(std::uint32_t count, std::minstd_rand& random) {
  std::vector<std::uint32_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::shuffle(order, random);
  return order;
}

void run_to_end(std::vector<Warp>& warps) {
  for (;;) {
    bool moved = false;
    for (Warp& warp : warps) moved |= warp.take_turn();
    if (moved) continue;
    int threads = 0;
    int votes = 0;
    for (const Warp& warp : warps) {
      if (warp.at_barrier() != warp.live()) throw Fault(Fault::kLaunchFailed, "a deadlock");
      threads += std::popcount(warp.live());
      votes += warp.barrier_votes();
    }
    if (threads == 0) return;
    for (Warp& warp : warps) warp.pass_barrier(votes, threads);
  }
}

}  // namespace

void run(const Launch& launch) {
  std::minstd_rand random(launch.seed);
  BlockMemory memory(launch);
  for (const std::uint32_t block : shuffled(launch.grid, random)) {
    memory.spoil_shared();
    std::vector<Warp> warps;
    for (const std::uint32_t number : shuffled((launch.block + kWarpSize - 1) / kWarpSize, random))
      warps.emplace_back(launch, memory, block, number);
    run_to_end(warps);
  }
}

}  // namespace fake_cuda::ptx
