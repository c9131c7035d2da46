#include "runtime/cuda/doorbell.h"

#include <utility>

#include "runtime/cuda/cuda_stream.h"

namespace taichi_like::runtime {

Doorbell::Doorbell(std::shared_ptr<CudaStream> stream) : stream_(std::move(stream)) {
  const cuda::Driver& driver = stream_->driver();
  void* memory = nullptr;
  stream_->call(driver.allocate_host, &memory, sizeof *word_, cuda::kMappedHostMemory);
  const cuda::Result result = stream_->attempt(driver.host_address, &address_, memory, 0);
  if (result != cuda::kSuccess) stream_->attempt(driver.free_host, memory);
  stream_->check(driver.host_address.symbol, result);
  word_ = static_cast<std::uint64_t*>(memory);
  reset();
}

Doorbell::~Doorbell() {
  // Queued launches may still ring it.
  stream_->attempt(stream_->driver().stream_synchronize, stream_->handle());
  stream_->attempt(stream_->driver().free_host, word_);
}

}  // namespace taichi_like::runtime
