// Times short operations.
#pragma once

#include <algorithm>
#include <array>
#include <chrono>

namespace taichi_like {

// Microseconds per call of `operation`: the median of several batches, each ended by `finish`.
template <typename Operation, typename Finish = void (*)()>
double median_microseconds(int batch, Operation operation, Finish finish = [] {}) {
  std::array<double, 9> times{};
  for (double& time : times) {
    const auto start = std::chrono::steady_clock::now();
    for (int call = 0; call < batch; ++call) operation();
    finish();
    const std::chrono::duration<double, std::micro> elapsed =
        std::chrono::steady_clock::now() - start;
    time = elapsed.count() / batch;
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

}  // namespace taichi_like
