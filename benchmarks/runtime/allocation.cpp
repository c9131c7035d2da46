// A warm allocate-and-free from the GPU's pool, beside cuMemAlloc and cuMemFree.
#include <fmt/format.h>

#include "benchmarks/runtime/timing.h"
#include "runtime/cuda/cuda_device.h"
#include "runtime/cuda/probe.h"
#include "runtime/memory/byte_size.h"

namespace taichi_like::runtime {
namespace {

void compare() {
  CudaDevice device({.memory = {PoolKind::kDevice}});
  const std::shared_ptr<CudaStream> stream = probe_gpu(0).stream;
  const cuda::Driver& driver = stream->driver();
  const auto wait = [&] { device.synchronize(); };

  fmt::print("{}, microseconds per allocation and free\n", device.info().name);
  fmt::print("{:>10} {:>10} {:>10} {:>8} {:>15} {:>15} {:>8}\n", "size", "driver", "pool", "ratio",
             "driver, zeroed", "pool, zeroed", "ratio");
  for (const std::size_t bytes : {4 * kKiB, kMiB, 16 * kMiB, 256 * kMiB, kGiB}) {
    if (bytes > device.info().free_bytes / 4) break;
    const auto time_driver = [&](bool zeroed) {
      return median_microseconds(20, [&] {
        Address address = 0;
        stream->call(driver.allocate, &address, bytes);
        if (zeroed) stream->call(driver.fill, address, 0, bytes, stream->handle());
        stream->call(driver.free, address);
      });
    };
    device.empty_cache();
    const double plain = time_driver(false);
    const double plain_zeroed = time_driver(true);
    const double pool =
        median_microseconds(200, [&] { device.allocate_uninitialized(bytes, "benchmark"); }, wait);
    const double pool_zeroed =
        median_microseconds(200, [&] { device.allocate(bytes, "benchmark"); }, wait);
    fmt::print("{:>10} {:>10.2f} {:>10.2f} {:>7.0f}x {:>15.2f} {:>15.2f} {:>7.1f}x\n",
               format_bytes(bytes), plain, pool, plain / pool, plain_zeroed, pool_zeroed,
               plain_zeroed / pool_zeroed);
  }
}

}  // namespace
}  // namespace taichi_like::runtime

int main() {
  try {
    taichi_like::runtime::compare();
  } catch (const taichi_like::Error& error) {
    fmt::print(stderr, "This benchmark needs a working GPU: {}\n", error.what());
    return 1;
  }
}
