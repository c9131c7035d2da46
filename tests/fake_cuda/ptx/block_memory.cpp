#include "tests/fake_cuda/ptx/block_memory.h"

#include <algorithm>

namespace fake_cuda::ptx {

BlockMemory::BlockMemory(const Launch& launch)
    : launch_(launch),
      shared_(launch.program.shared_bytes + launch.shared_bytes),
      local_(
          std::make_unique_for_overwrite<std::byte[]>(launch.program.local_bytes * launch.block)),
      registers_(std::make_unique_for_overwrite<Lanes[]>(
          std::size_t{launch.program.registers} * ((launch.block + kWarpSize - 1) / kWarpSize))) {}

void BlockMemory::spoil_shared() { std::ranges::fill(shared_, std::byte{0xab}); }

std::byte* BlockMemory::find(Space space, Word address, std::size_t bytes, std::uint32_t thread) {
  Program& program = launch_.program;
  if ((address & (bytes - 1)) != 0) throw Fault(Fault::kMisaligned, "a misaligned address");
  const Word number = (address - Variable::kTag) >> Variable::kOffsetBits;
  if (number >= program.variables.size()) {
    const bool may_be_global = space == Space::kGeneric || space == Space::kGlobal;
    if (std::byte* found = may_be_global ? launch_.global(address, bytes) : nullptr) return found;
    throw Fault(Fault::kIllegalAddress, "an address outside any allocation");
  }
  const Variable& variable = program.variables[number];
  const bool is_argument = space == Space::kParameter && variable.space == Space::kLocal;
  if (space != Space::kGeneric && space != variable.space && !is_argument) {
    throw Fault(Fault::kIllegalAddress, "an address in another space");
  }
  const Word offset = static_cast<std::uint32_t>(address);
  const bool is_dynamic = variable.space == Space::kShared && variable.bytes == 0;
  if (offset + bytes > (is_dynamic ? launch_.shared_bytes : variable.bytes)) {
    throw Fault(Fault::kIllegalAddress, "an address past the end of a variable");
  }
  if (is_dynamic) return &shared_[program.shared_bytes + offset];
  const std::size_t at = variable.offset + offset;
  if (variable.space == Space::kLocal) return &local_[(thread * program.local_bytes) + at];
  return variable.space == Space::kShared ? &shared_[at] : &program.data[at];
}

}  // namespace fake_cuda::ptx
