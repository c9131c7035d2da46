// Faults, threads, forks, and a failure of each driver call in turn.
#include <set>
#include <thread>

#include "runtime/cuda/cuda_graph.h"
#include "runtime/cuda/cuda_stream.h"
#include "runtime/cuda/cuda_timer.h"
#include "tests/fake_cuda/fake_gpu_test.h"
#include "tests/support/forked_child.h"

namespace taichi_like {
namespace {

using testing::HasSubstr;
using testing::Not;
using FaultTest = FakeGpuTest;

TEST_F(FaultTest, NamesTheKernelsInFlightAndKeepsTheCpuUsable) {
  gpu.faulting_kernel = "scatter";
  const auto context = open();
  const auto module = context->cuda()->load_module(kEmptyPtx);
  const auto memory = context->device().allocate(100, "test");
  launch(*context, *module, "finished");
  context->device().synchronize();
  for (const char* name : {"scatter", "gather", "scatter"}) launch(*context, *module, name);

  const std::string message = thrown<DeviceLostError>([&] { context->device().synchronize(); });
  EXPECT_THAT(message, mentions("ILLEGAL_ADDRESS", "in flight: 'scatter', 'gather'.", "debug=True",
                                "context is lost", "CPU arch"));

  gpu.calls.clear();
  EXPECT_EQ(thrown<DeviceLostError>([&] { context->device().allocate(100, "test"); }), message);
  EXPECT_EQ(thrown<DeviceLostError>([&] { launch(*context, *module, "later"); }), message);
  context->close();
  EXPECT_THAT(gpu.calls, testing::IsEmpty());

  EXPECT_TRUE(open()->cpu());
  EXPECT_THAT(warnings, testing::ElementsAre(HasSubstr("ILLEGAL_ADDRESS")));
}

TEST_F(FaultTest, CountsLaunchesBeyondThoseItRemembers) {
  gpu.faulting_kernel = "step";
  const auto context = open();
  const auto module = context->cuda()->load_module(kEmptyPtx);
  for (int step = 0; step < 100; ++step) launch(*context, *module, "step");
  EXPECT_THAT(thrown<DeviceLostError>([&] { context->device().synchronize(); }),
              HasSubstr("'step' and 36 earlier launches"));
}

TEST_F(FaultTest, NamesTheKernelsOfAGraph) {
  gpu.faulting_kernel = "bad";
  const auto context = open();
  const auto module = context->cuda()->load_module(kEmptyPtx);
  const runtime::GraphNode node{.function = module->function("bad"), .arguments = {0}};
  runtime::CudaGraph(context->cuda()->stream(), {.nodes = {node}})
      .launch(std::vector<std::string>{"bad"});
  EXPECT_THAT(thrown<DeviceLostError>([&] { context->device().synchronize(); }),
              HasSubstr("'bad'"));
}

TEST_F(FaultTest, DebugPinsTheFaultOnItsLaunch) {
  gpu.faulting_kernel = "bad";
  const auto context = open({{"debug", "1"}});
  const auto module = context->cuda()->load_module(kEmptyPtx);
  launch(*context, *module, "good");
  EXPECT_THAT(thrown<DeviceLostError>([&] { launch(*context, *module, "bad"); }),
              testing::AllOf(HasSubstr("'bad'"), Not(HasSubstr("'good'"))));
}

TEST_F(FaultTest, AFaultThatADestructorMeetsIsReportedByTheNextCall) {
  gpu.faulting_kernel = "bad";
  const auto context = open();
  launch(*context, *context->cuda()->load_module(kEmptyPtx), "bad");
  EXPECT_THAT(thrown<DeviceLostError>([&] { context->device().allocate(8, "test"); }),
              HasSubstr("'bad'"));
}

TEST_F(FaultTest, AnotherLibrarysFaultIsNotBlamedOnOurKernels) {
  const auto context = open();
  gpu.fault = 710;
  EXPECT_THAT(thrown<DeviceLostError>([&] { context->device().synchronize(); }),
              HasSubstr("another library"));
}

TEST_F(FaultTest, ARefusedLaunchLeavesTheDeviceUsable) {
  const auto context = open();
  const auto module = context->cuda()->load_module(kEmptyPtx);
  gpu.failing["cuLaunchKernel"] = 701;
  EXPECT_THAT(thrown<DeviceError>([&] { launch(*context, *module, "wide"); }),
              mentions("'wide'", "block_dim"));
  gpu.failing.clear();
  launch(*context, *module, "narrow");
  EXPECT_NO_THROW(context->device().synchronize());
}

TEST_F(FaultTest, ALaunchWithNoRoomForItsStacksGivesTheirSize) {
  const auto context = open();
  const auto module = context->cuda()->load_module(kEmptyPtx);
  gpu.kernel_stack_bytes = 16384;
  gpu.failing["cuLaunchKernel"] = 2;
  EXPECT_THAT(thrown<OutOfMemoryError>([&] { launch(*context, *module, "deep"); }),
              mentions("'deep'", "16384 bytes of stack", "2560 MiB"));
}

TEST_F(FaultTest, ClosingGivesBackOurStacksButNotAnotherLibrarys) {
  for (const std::size_t foreign_limit : {0, 65536}) {
    gpu.kernel_stack_bytes = 0;
    const auto context = open();
    gpu.kernel_stack_bytes = 16384;
    launch(*context, *context->cuda()->load_module(kEmptyPtx), "deep");
    EXPECT_EQ(gpu.stack_limit, 16384U);
    if (foreign_limit > 0) gpu.stack_limit = foreign_limit;
    context->device().close();
    EXPECT_EQ(gpu.stack_limit, foreign_limit > 0 ? foreign_limit : 1024);
  }
}

TEST_F(FaultTest, BadPtxShowsTheCompilersLog) {
  EXPECT_THAT(thrown<DeviceError>([&] { open()->cuda()->load_module("nonsense"); }),
              mentions("INVALID_PTX", "missing .version"));
}

TEST_F(FaultTest, AModuleThatDoesNotLinkIsCompiledWhole) {
  const auto context = open();
  for (const char* symbol : {"", "cuLinkCreate_v2", "cuLinkAddData_v2", "cuLinkComplete"}) {
    gpu.failing = {{symbol, 218}};
    const auto module = context->cuda()->load_module(kEmptyPtx, runtime::Assembly::kFunctionsApart);
    launch(*context, *module, "long");
    EXPECT_EQ(gpu.modules.size(), 1U);
  }
  EXPECT_EQ(gpu.count_calls("cuLinkComplete"), 2U);
}

TEST_F(FaultTest, ALibraryThatDoesNotLoadBecomesAModule) {
  const auto context = open();
  for (const char* symbol : {"", "cuLibraryLoadData", "cuLibraryGetModule"}) {
    gpu.failing = {{symbol, 218}};
    const auto module = context->cuda()->load_module(kEmptyPtx, runtime::Assembly::kConcurrent);
    launch(*context, *module, "long");
    EXPECT_EQ(gpu.modules.size(), 1U);
  }
  EXPECT_EQ(gpu.count_calls("cuLibraryUnload"), 2U);
}

TEST_F(FaultTest, DestructorsSurviveTheDriversShutdown) {
  const auto context = open();
  const auto module = context->cuda()->load_module(kEmptyPtx);
  const auto memory = context->device().allocate(100, "test");
  for (const char* symbol : {"cuStreamSynchronize", "cuMemFreeAsync", "cuModuleUnload",
                             "cuMemPoolDestroy", "cuStreamDestroy_v2"}) {
    gpu.failing[symbol] = 4;
  }
  EXPECT_THAT(thrown<DeviceError>([&] { context->device().synchronize(); }),
              HasSubstr("shutting down"));
}

TEST_F(FaultTest, AnyThreadWorksAndKeepsItsOwnContext) {
  const auto context = open();
  auto memory = context->device().allocate_uninitialized(1024 * kMiB, "too large to cache");
  std::thread([&] { memory.reset(); }).join();
  EXPECT_TRUE(gpu.memory.empty());

  std::thread([&] {
    int foreign_context = 0;
    fake_cuda::context_stack() = {{&foreign_context}, 1};
    context->device().allocate(100, "test");
    EXPECT_EQ(fake_cuda::context_stack().top(), &foreign_context);
  }).join();
}

TEST_F(FaultTest, AForkedChildIsToldToSpawnAndNeverCallsTheDriver) {
  auto context = open();
  auto module = context->cuda()->load_module(kEmptyPtx);
  auto memory = context->device().allocate(100, "test");
  EXPECT_TRUE(passes_in_forked_child([&] {
    gpu.calls.clear();
    const auto spawn = HasSubstr("'spawn'");
    EXPECT_THAT(thrown<DeviceLostError>([&] { context->device().synchronize(); }), spawn);
    EXPECT_THAT(thrown<DeviceLostError>([&] { context->device().allocate(8, "test"); }), spawn);
    EXPECT_THAT(thrown<DeviceLostError>([&] { launch(*context, *module, "step"); }), spawn);
    EXPECT_THAT(thrown<DeviceLostError>([&] { open(); }), spawn);
    memory.reset();
    module.reset();
    context.reset();
    EXPECT_EQ(open({{"arch", "cpu"}})->device().allocate(8, "test")->size(), 8U);
    EXPECT_THAT(gpu.calls, testing::IsEmpty());
  }));
  EXPECT_NO_THROW(context->device().synchronize());
}

class EachCallFailsTest : public FakeGpuTest {
 protected:
  // Uses every part of the device. If no step throws, the data must be right.
  void run_session(const std::string& pool) {
    gpu.attributes[fake_cuda::kMemoryPools] = pool == "stream_ordered";
    try {
      const auto context = open(
          {{"memory_pool", pool == "managed" ? "managed" : "device"}, {"enable_fallback", "0"}});
      runtime::Device& device = context->device();
      gpu.kernel_stack_bytes = 4096;
      const auto module = context->cuda()->load_module(kEmptyPtx);
      const auto first = device.allocate(64, "test");
      const auto second = device.allocate(64, "test");
      device.allocate_uninitialized(kMiB, "cached");
      int value = 42;
      device.copy_from_host(first->address(), &value, sizeof value);
      EXPECT_EQ(module->max_active_blocks(module->function("step"), 128), 16);
      launch(*context, *module, "step");
      const auto& stream = context->cuda()->stream();
      const runtime::GraphNode node{.function = module->function("step"), .arguments = {0}};
      const runtime::CudaGraph graph(stream, {.nodes = {node, node}});
      EXPECT_DOUBLE_EQ(runtime::CudaTimer(stream).time([&] { graph.launch({}); }), 1e-3);
      stream->others().lend(*second);
      stream->others().follow(runtime::host_pointer(2));  // this thread's default stream
      device.copy(second->address(), first->address(), sizeof value);
      value = 0;
      device.copy_to_host(&value, second->address(), sizeof value);
      EXPECT_EQ(value, 42);
      device.empty_cache();
      EXPECT_EQ(device.memory_stats().in_use_bytes, 128U);
    } catch (const Error& error) {
      EXPECT_THAT(error.what(), HasSubstr("CUDA_ERROR_"));
      EXPECT_GE(gpu.failing_call, 0) << error.what();
    }
  }
};

TEST_F(EachCallFailsTest, WithNoCrashOrLeak) {
  std::set<std::string> symbols;
  for (const std::string pool : {"stream_ordered", "plain", "managed"}) {
    gpu = {};
    run_session(pool);
    const std::vector<std::string> calls = gpu.calls;
    symbols.insert(calls.begin(), calls.end());
    for (int index = 0; index < std::ssize(calls); ++index) {
      for (const int result : {999, 2, 700}) {
        SCOPED_TRACE(testing::Message() << pool << ": call " << index << ", " << calls[index]
                                        << ", returns " << result);
        gpu = {.failing_call = index, .failing_result = result};
        run_session(pool);
        expect_clean_driver(calls[index] == "cuCtxPushCurrent_v2" ? 1 : 0);
      }
    }
  }
  gpu = {};
  EXPECT_EQ(symbols.size(), 51U) << "the session must use every function in runtime/cuda/driver.h";
}

}  // namespace
}  // namespace taichi_like
