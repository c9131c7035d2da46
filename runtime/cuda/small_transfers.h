// Small fills, copies, writes and reads. While launches are being batched, a kernel does them, so
// that they join the batch instead of ending it.
#pragma once

#include <array>
#include <memory>
#include <mutex>
#include <optional>

#include "runtime/cuda/cuda_device.h"
#include "runtime/cuda/mapped_memory.h"

namespace taichi_like::runtime {

// Thread-safe. Each method returns false, with nothing done, if the driver's own call is better.
class SmallTransfers {
 public:
  explicit SmallTransfers(std::shared_ptr<CudaStream> stream) : stream_(std::move(stream)) {}

  bool fill_zero(Address target, std::size_t bytes);
  bool copy(Address target, Address source, std::size_t bytes);
  bool copy_from_host(Address target, const void* source, std::size_t bytes);
  bool copy_to_host(void* target, Address source, std::size_t bytes);

 private:
  using Pattern = std::array<abi::Word, 2>;

  bool move(Address target, Address source, std::size_t bytes, const Pattern& pattern = {});

  std::shared_ptr<CudaStream> stream_;
  std::mutex code_mutex_;
  std::optional<CudaModule> code_;
  CudaFunction function_;
  int moves_wanted_ = 0;
  std::mutex staging_mutex_;
  std::optional<MappedMemory> staging_;
  int reads_ = 0;
};

}  // namespace taichi_like::runtime
