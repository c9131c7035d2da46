// The launch queue, with a driver that counts calls and fails on demand.
#include "runtime/cpu/host_resources.h"
#include "tests/fake_cuda/fake_gpu_test.h"

namespace taichi_like {
namespace {

using testing::HasSubstr;

class Batching : public FakeGpuTest {
 protected:
  void SetUp() override {
    if (runtime::usable_cpus() < 2) GTEST_SKIP() << "batching needs a second core";
  }

  // The note gets them queued, however slowly they come.
  static void queue(detail::Context& context, runtime::CudaFunction function, abi::Word count) {
    const runtime::LaunchNote note{.is_long = true, .expects_more = true};
    for (abi::Word k = 0; k < count; ++k)
      context.cuda()->launch({function, 1, 32, {&k, 1}}, {"step", nullptr, true, &note});
  }

  static runtime::BatchStats stats_after_sync(detail::Context& context) {
    context.synchronize();
    return context.cuda()->stream()->batch().stats();
  }
};

TEST_F(Batching, ARecurringRunBecomesAGraphThatEndsWithItsModule) {
  const auto context = open();
  auto module = context->cuda()->load_module(kEmptyPtx);
  const std::size_t before = gpu.count_calls("cuLaunchKernel");
  queue(*context, module->function("step"), 20'000);
  const runtime::BatchStats stats = stats_after_sync(*context);
  EXPECT_EQ(stats.queued, 20'000U);
  EXPECT_GT(stats.in_graphs, 0U);
  EXPECT_EQ(gpu.count_calls("cuLaunchKernel") - before, stats.queued - stats.in_graphs);
  module.reset();
  EXPECT_TRUE(gpu.executable_graphs.empty());
}

TEST_F(Batching, EveryLaunchRunsWhateverCallOnGraphsFails) {
  for (const char* symbol : {"cuGraphCreate", "cuGraphAddKernelNode", "cuGraphInstantiate_v2",
                             "cuGraphExecKernelNodeSetParams", "cuGraphLaunch", "cuEventCreate"}) {
    const auto context = open();
    const auto module = context->cuda()->load_module(kEmptyPtx);
    gpu.failing = {{symbol, 2}};
    const std::size_t before = gpu.count_calls("cuLaunchKernel");
    queue(*context, module->function("step"), 3000);
    const runtime::BatchStats stats = stats_after_sync(*context);
    EXPECT_EQ(gpu.count_calls("cuLaunchKernel") - before + stats.in_graphs, 3000U) << symbol;
    gpu.failing.clear();
  }
}

TEST_F(Batching, AQueuedLaunchThatIsRefusedIsReportedOnce) {
  const auto context = open();
  const auto module = context->cuda()->load_module(kEmptyPtx);
  gpu.failing = {{"cuLaunchKernel", 701}};
  queue(*context, module->function("step"), 1);
  EXPECT_THAT(thrown<DeviceError>([&] { context->synchronize(); }),
              HasSubstr("a batched cuLaunchKernel"));
  context->synchronize();
}

TEST_F(Batching, AFaultNamesTheKernelsOfItsGraph) {
  const auto context = open();
  const auto module = context->cuda()->load_module(kEmptyPtx);
  gpu.faulting_kernel = "step";
  queue(*context, module->function("step"), 200);
  EXPECT_THAT(thrown<DeviceLostError>([&] { context->synchronize(); }), HasSubstr("'step'"));
}

}  // namespace
}  // namespace taichi_like
