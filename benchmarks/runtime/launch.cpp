// What a launch costs from C++. TI_ARCH=cuda measures the GPU, where the queue is drained in time.
#include <taichi_like/taichi_like.h>

#include <cstdio>

#include "benchmarks/runtime/timing.h"

namespace ti = taichi_like;

int main() {
  const ti::Context context;
  const ti::Field<float> x(context, 64);
  const ti::Ndarray<float> array(context, 64);

  const ti::Kernel empty(context, [] {});
  const ti::Kernel on_field(
      context, [&](const ti::Expr<float>& a) { ti::parallel_for(x, [&](auto i) { x[i] = a; }); });
  const ti::Kernel on_array(context, [](const ti::Array<float>& y, const ti::Expr<float>& a) {
    ti::parallel_for(y, [&](auto i) { y[i] = a; });
  });
  const ti::Kernel with_result(context, [](const ti::Expr<int>& a) { return a + 1; });

  const int batch = context.arch() == ti::Arch::kCpu ? 200'000 : 2000;
  const auto show = [&](const char* name, auto launch) {
    launch();
    std::printf("%-36s %7.3f\n", name,
                ti::median_microseconds(batch, launch, [&] { context.sync(); }));
  };
  std::printf("%s, microseconds per launch\n", context.device_info().name.c_str());
  show("empty", [&] { empty(); });
  show("a scalar, and a field of 64", [&] { on_field(1); });
  show("a scalar, and an ndarray of 64", [&] { on_array(array, 1); });
  show("a scalar, and a result", [&] { with_result(1); });
}
