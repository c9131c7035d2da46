// What the thread pool adds to a parallel loop.
#include <fmt/format.h>

#include <atomic>
#include <cstdint>
#include <cstdio>

#include "benchmarks/runtime/timing.h"
#include "runtime/cpu/cpu_device.h"
#include "runtime/cpu/spin.h"

int main() {
  using taichi_like::median_microseconds;
  taichi_like::runtime::CpuDevice device;
  taichi_like::runtime::ThreadPool& pool = device.threads();
  const auto nothing = [](void*, std::int64_t, std::int64_t, int) {};
  // No chunk ends before all have begun, so the caller cannot do the others' work. The wait is
  // bounded because the pool does not promise that every thread takes part.
  const auto meet = [](void* state, std::int64_t, std::int64_t, int) {
    auto& absent = *static_cast<std::atomic<int>*>(state);
    --absent;
    for (int spin = 0; absent > 0 && spin < 4000; ++spin) taichi_like::runtime::pause_spinning();
  };
  const auto show = [](const char* name, auto loop) {
    fmt::print("{:<44} {:6.2f}\n", name, median_microseconds(2000, loop));
    std::fflush(stdout);
  };

  fmt::print("{}, {} threads, microseconds per loop\n", device.info().name, pool.size());
  show("empty, on the caller alone", [&] { pool.run(1, 1, nothing, nullptr); });
  show("empty, one chunk per thread", [&] { pool.run(pool.size(), 1, nothing, nullptr); });
  show("empty, the most chunks", [&] { pool.run(1 << 20, 1, nothing, nullptr); });
  show("every thread takes part and meets the others", [&] {
    std::atomic<int> absent = pool.size();
    pool.run(pool.size(), 1, meet, &absent);
  });
}
