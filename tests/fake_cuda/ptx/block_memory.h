// What a block's threads read and write, with a check of each access.
#pragma once

#include <memory>

#include "tests/fake_cuda/ptx/launch.h"

namespace fake_cuda::ptx {

class BlockMemory {
 public:
  explicit BlockMemory(const Launch& launch);

  // Fills shared memory with junk, as a new block may find it.
  void spoil_shared();
  Lanes* registers_of(std::uint32_t warp) { return &registers_[warp * launch_.program.registers]; }
  // Throws Fault if the range is misaligned, out of bounds or in another space.
  std::byte* find(Space space, Word address, std::size_t bytes, std::uint32_t thread);

 private:
  const Launch& launch_;
  std::vector<std::byte> shared_;
  // Not initialised: a kernel touches only its own part of its module's.
  std::unique_ptr<std::byte[]> local_;
  std::unique_ptr<Lanes[]> registers_;
};

}  // namespace fake_cuda::ptx
