#include "runtime/cuda/plain_buffer.h"

#include "runtime/cuda/cuda_device.h"
#include "runtime/cuda/cuda_stream.h"
#include "runtime/errors.h"

namespace taichi_like::runtime {

PlainBuffer::PlainBuffer(CudaDevice& device, std::size_t bytes)
    : stream_(device.stream()), size_(bytes) {
  try {
    stream_->call(stream_->driver().allocate, &address_, bytes);
  } catch (const OutOfMemoryError&) {
    device.empty_cache();
    stream_->call(stream_->driver().allocate, &address_, bytes);
  }
}

PlainBuffer::~PlainBuffer() {
  // Queued copies may still use it.
  stream_->attempt(stream_->driver().stream_synchronize, stream_->handle());
  stream_->attempt(stream_->driver().free, address_);
}

}  // namespace taichi_like::runtime
