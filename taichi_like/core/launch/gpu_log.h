// Collects the prints and faults of GPU launches that nobody waits for. It needs the launch mutex.
#pragma once

#include <map>
#include <memory>

#include "runtime/cuda/cuda_device.h"
#include "runtime/cuda/doorbell.h"
#include "taichi_like/core/launch/messages.h"

namespace taichi_like::detail {

class GpuLog {
 public:
  explicit GpuLog(runtime::CudaDevice& device);

  runtime::Address address() const { return header_->address(); }
  // Gives the word by which launches name these messages. It stays good while the caller holds
  // them, and then until its last launch has been read.
  abi::Word add_reporter(std::shared_ptr<const ir::Signature> messages, bool prints);

  // Adds all that has been said, if anything has arrived. Else it costs one load, and no wait.
  // False if some prints were lost for lack of room.
  bool collect(Transcript& transcript);

 private:
  void forget_ended_reporters();

  runtime::CudaDevice& device_;
  runtime::Doorbell doorbell_;
  std::shared_ptr<runtime::Allocation> header_;
  std::shared_ptr<runtime::Allocation> prints_;
  std::map<abi::Word, std::shared_ptr<const ir::Signature>> reporters_;
  abi::Word last_reporter_ = 0;
  std::size_t next_sweep_ = 64;  // reporters
};

}  // namespace taichi_like::detail
