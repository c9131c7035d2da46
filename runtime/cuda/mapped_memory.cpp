#include "runtime/cuda/mapped_memory.h"

#include <utility>

#include "runtime/cuda/cuda_stream.h"

namespace taichi_like::runtime {

MappedMemory::MappedMemory(std::shared_ptr<CudaStream> stream, std::size_t bytes)
    : stream_(std::move(stream)) {
  const cuda::Driver& driver = stream_->driver();
  stream_->call(driver.allocate_host, &data_, bytes, cuda::kMappedHostMemory);
  const cuda::Result result = stream_->attempt(driver.host_address, &address_, data_, 0);
  if (result != cuda::kSuccess) stream_->attempt(driver.free_host, data_);
  stream_->check(driver.host_address.symbol, result);
}

MappedMemory::~MappedMemory() {
  // Queued launches may still write it.
  stream_->attempt(stream_->driver().stream_synchronize, stream_->handle());
  stream_->attempt(stream_->driver().free_host, data_);
}

}  // namespace taichi_like::runtime
