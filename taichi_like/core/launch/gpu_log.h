// Collects the prints and faults of asynchronous GPU launches. It needs the launch mutex.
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
  // Registers a kernel's messages, and returns the word that identifies them in the log. It stays
  // valid while the caller holds `messages`, and then until its last launch's records have been
  // read.
  abi::Word add_reporter(std::shared_ptr<const ir::Signature> messages, bool prints);

  // Appends all logged messages to the transcript. If there are none, it costs one load and no
  // wait. Returns false if some prints were lost because the log was full.
  bool collect(Transcript& transcript);

 private:
  void forget_ended_reporters();

  runtime::CudaDevice& device_;
  runtime::Doorbell doorbell_;
  std::shared_ptr<runtime::Allocation> header_;
  std::shared_ptr<runtime::Allocation> prints_;
  std::map<abi::Word, std::shared_ptr<const ir::Signature>> reporters_;
  abi::Word last_reporter_ = 0;
  std::size_t next_sweep_ = 64;  // the number of reporters that triggers a sweep
};

}  // namespace taichi_like::detail
