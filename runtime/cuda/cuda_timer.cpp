#include "runtime/cuda/cuda_timer.h"

#include <utility>

#include "runtime/cuda/cuda_stream.h"

namespace taichi_like::runtime {

CudaTimer::CudaTimer(std::shared_ptr<CudaStream> stream) : stream_(std::move(stream)) {}

CudaTimer::~CudaTimer() {
  for (void* event : {start_, end_}) {
    if (event != nullptr) stream_->attempt(stream_->driver().event_destroy, event);
  }
}

double CudaTimer::time(const std::function<void()>& queue_work) {
  const cuda::Driver& driver = stream_->driver();
  for (void** event : {&start_, &end_}) {
    if (*event == nullptr) stream_->call(driver.event_create, event, 0);
  }
  stream_->call(driver.event_record, start_, stream_->handle());
  queue_work();
  stream_->call(driver.event_record, end_, stream_->handle());
  stream_->synchronize();
  float milliseconds = 0;
  stream_->call(driver.event_elapsed, &milliseconds, start_, end_);
  return milliseconds * 1e-3;
}

}  // namespace taichi_like::runtime
