#include "runtime/cuda/side_streams.h"

#include <utility>

#include "runtime/cuda/cuda_stream.h"

namespace taichi_like::runtime {

SideStream::SideStream(std::shared_ptr<CudaStream> main) : main_(std::move(main)) {
  main_->call(main_->driver().stream_create, &handle_, cuda::kBlockingStream);
}

SideStream::~SideStream() {
  main_->handle();  // which joins this one
  main_->attempt(main_->driver().stream_destroy, handle_);
}

void SideStream::follow(const SideStream& other) { main_->sides().chain(other.handle_, handle_); }

void BusySides::chain(cuda::Handle first, cuda::Handle second) {
  const std::scoped_lock lock(mutex_);
  order_or_throw(first, second);
}

void BusySides::close() noexcept {
  if (event_ != nullptr) owner_.attempt(owner_.driver().event_destroy, event_);
}

// The stream remembers a fault, and the caller's own call then reports it.
void BusySides::join_all(cuda::Handle main) noexcept {
  if (owner_.forked()) return;
  const std::scoped_lock lock(mutex_);
  for (cuda::Handle side : busy_) owner_.order(event_, side, main);
  busy_.clear();
  has_any_ = false;
}

void BusySides::order_or_throw(cuda::Handle first, cuda::Handle second) {
  owner_.check("ordering two streams", owner_.order(event_, first, second));
}

}  // namespace taichi_like::runtime
