// Times queued work by the GPU's own clock.
#pragma once

#include <functional>
#include <memory>

namespace taichi_like::runtime {

class CudaStream;

class CudaTimer {
 public:
  explicit CudaTimer(std::shared_ptr<CudaStream> stream);
  ~CudaTimer();
  CudaTimer(const CudaTimer&) = delete;
  CudaTimer& operator=(const CudaTimer&) = delete;

  // Waits for what `queue_work` queues, and gives the seconds that it took.
  double time(const std::function<void()>& queue_work);

 private:
  std::shared_ptr<CudaStream> stream_;
  void* start_ = nullptr;  // events, made on first use
  void* end_ = nullptr;
};

}  // namespace taichi_like::runtime
