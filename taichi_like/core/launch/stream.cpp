#include "taichi_like/core/launch/stream.h"

#include <utility>

namespace taichi_like::detail {

Stream::Stream(std::shared_ptr<Context> context) : context_(std::move(context)) {
  context_->require_open();
  if (const runtime::CudaDevice* gpu = context_->cuda())
    side_ = std::make_unique<runtime::SideStream>(gpu->stream());
}

runtime::Address Stream::scratch(std::size_t bytes) {
  if (bytes > scratch_bytes_) {
    scratch_ = context_->device().allocate(bytes, "scratch memory of a stream");
    scratch_bytes_ = bytes;
  }
  return scratch_->address();
}

void Stream::follow(const Stream& other) {
  context_->require_open();
  other.context_->require_open();
  if (side_ && other.side_) side_->follow(*other.side_);
}

}  // namespace taichi_like::detail
