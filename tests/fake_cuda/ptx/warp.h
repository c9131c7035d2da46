// Thirty-two threads, each with its own place in the code, as on Volta and later.
#pragma once

#include <bit>

#include "tests/fake_cuda/ptx/block_memory.h"

namespace fake_cuda::ptx {

using Mask = std::uint32_t;

void each_lane(Mask lanes, const auto& act) {
  for (; lanes != 0; lanes &= lanes - 1) act(std::countr_zero(lanes));
}

class Warp {
 public:
  Warp(const Launch& launch, BlockMemory& memory, std::uint32_t block, std::uint32_t number);

  // Runs for a while. False if no thread could.
  bool take_turn();

  Mask live() const { return live_; }
  Mask at_barrier() const { return at_barrier_; }
  // How many of the threads at the block's barrier vote yes.
  int barrier_votes() const;
  void pass_barrier(int votes, int threads);

 private:
  Mask ready() const { return live_ & ~at_barrier_ & ~at_sync_; }
  const Instruction& next_of(int lane) const { return launch_.program.code[places_[lane]]; }
  const Lanes& read(Operand operand) const;
  void write(const Instruction& at, std::size_t output, int lane, Word value);
  Mask lanes_where(Mask among, const auto& holds) const;

  int run_together(Mask lanes, std::uint32_t limit, int steps);
  void compute(const Instruction& at, Mask lanes);
  void access(const Instruction& at, int lane);
  void transfer(const Instruction& at, Mask lanes);
  void finish_syncs();
  Word exchange(int lane, Mask members) const;

  const Launch& launch_;
  BlockMemory& memory_;
  Lanes* registers_;
  std::array<std::uint32_t, kWarpSize> places_{};
  Mask live_ = 0, at_barrier_ = 0, at_sync_ = 0;
  std::uint32_t turns_ = 0;
};

}  // namespace fake_cuda::ptx
