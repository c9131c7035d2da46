// Start-up: which GPUs count as usable, and what happens to the others.
#include "runtime/cuda/probe.h"

#include "tests/fake_cuda/fake_gpu_test.h"

namespace taichi_like {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

class ProbeTest : public FakeGpuTest {
 protected:
  void expect_unusable(const std::string& reason) {
    warnings.clear();
    EXPECT_EQ(open()->settings().arch, Arch::kCpu);
    ASSERT_THAT(warnings, ElementsAre(mentions("running on the CPU", reason)));
    EXPECT_EQ(warnings[0].find('\n'), std::string::npos);
    EXPECT_THAT(thrown<ArchUnavailableError>([&] { open({{"enable_fallback", "0"}}); }),
                mentions(reason, "libcuda.so.1"));
  }
};

TEST_F(ProbeTest, ReportsAHealthyCard) {
  gpu.foreign_bytes = 1024 * kMiB;
  const DeviceInfo info = open()->device().info();
  EXPECT_EQ(info.arch, Arch::kCuda);
  EXPECT_EQ(info.name, "Fake GPU 0");
  EXPECT_THAT(info.driver_path, testing::EndsWith("fake_cuda/current/libcuda.so.1"));
  EXPECT_EQ(info.driver_version, 13000);
  EXPECT_EQ(info.compute_capability, 86);
  EXPECT_EQ(info.multiprocessors, 80);
  EXPECT_EQ(info.max_threads_per_multiprocessor, 2048);
  EXPECT_EQ(info.total_bytes, 8192 * kMiB);
  EXPECT_EQ(info.free_bytes, 7168 * kMiB);
  EXPECT_TRUE(info.unified_addressing && info.managed_memory && info.concurrent_managed_access &&
              info.memory_advice && info.memory_pools);
  EXPECT_EQ(info.pool, PoolKind::kDevice);
  EXPECT_EQ(gpu.count_calls("cuLaunchKernel"), 1U);
  EXPECT_THAT(warnings, IsEmpty());
}

TEST_F(ProbeTest, TheCpuArchNeverCallsTheDriver) {
  open({{"arch", "cpu"}})->device().allocate(100, "test");
  EXPECT_THAT(gpu.calls, IsEmpty());
}

TEST_F(ProbeTest, ExplainsEachFailureOfInit) {
  const std::map<int, std::string> reasons = {
      {3, "spawn"},    {34, "stub"},         {100, "CUDA_VISIBLE_DEVICES"}, {802, "fabric manager"},
      {803, "reboot"}, {804, "cuda-compat"}, {999, "CUDA_ERROR_UNKNOWN"},   {12345, "12345"}};
  for (const auto& [code, reason] : reasons) {
    gpu.failing["cuInit"] = code;
    expect_unusable(reason);
  }
}

TEST_F(ProbeTest, NoDevice) {
  gpu.device_count = 0;
  expect_unusable("no GPU is visible");
}

TEST_F(ProbeTest, ContextCannotBeRetained) {
  gpu.failing["cuDevicePrimaryCtxRetain"] = 46;
  expect_unusable("exclusive mode");
  gpu.failing["cuDevicePrimaryCtxRetain"] = 2;
  expect_unusable("the GPU is full");
}

TEST_F(ProbeTest, PtxCompilerIsMissingOrDisabled) {
  gpu.failing["cuModuleLoadDataEx"] = 221;
  expect_unusable("ptxjitcompiler");
  gpu.failing["cuModuleLoadDataEx"] = 223;
  expect_unusable("CUDA_DISABLE_JIT");
}

TEST_F(ProbeTest, TrialKernelHasNoEffect) {
  gpu.kernels_run = false;
  expect_unusable("wrong result");
}

TEST_F(ProbeTest, DriverOrCardIsTooOld) {
  gpu.attributes[fake_cuda::kComputeMajor] = 3;
  expect_unusable("compute capability 3.6");
  gpu.driver_version = 10020;
  expect_unusable("CUDA 10.2");
}

TEST_F(ProbeTest, AListedCpuIsNoFallback) {
  gpu.device_count = 0;
  EXPECT_TRUE(open({{"arch", "cuda,cpu"}, {"enable_fallback", "0"}})->cpu());
  EXPECT_THAT(warnings, IsEmpty());
}

TEST_F(ProbeTest, OtherBackEndsFallBackToCudaThenTheCpuWithOneWarning) {
  EXPECT_TRUE(open({{"arch", "vulkan"}})->cuda());
  gpu.device_count = 0;
  EXPECT_TRUE(open({{"arch", "metal"}})->cpu());
  EXPECT_THAT(warnings, ElementsAre(mentions("on CUDA", "vulkan"),
                                    mentions("on the CPU", "metal", "no GPU is visible")));
  EXPECT_THROW(open({{"arch", "vulkan"}, {"enable_fallback", "0"}}), ArchUnavailableError);
}

TEST_F(ProbeTest, SelectsADevice) {
  gpu.device_count = 2;
  setenv("TI_DEVICE_ID", "1", 1);
  EXPECT_EQ(open()->device().info().name, "Fake GPU 1");
  EXPECT_EQ(gpu.selected_device, 1);
  EXPECT_THAT(thrown<SettingError>([&] { open({{"device_id", "2"}}); }),
              mentions("device_id", "is 2", "number 1"));
}

TEST_F(ProbeTest, ManagedMemoryIsNotTouchedWithoutConcurrentAccess) {
  gpu.attributes[fake_cuda::kConcurrentManagedAccess] = 0;
  const auto context = open({{"memory_pool", "managed"}});
  EXPECT_EQ(context->device().info().pool, PoolKind::kDevice);
  context->device().allocate(100, "test");
  EXPECT_EQ(gpu.count_calls("cuMemAdvise") + gpu.count_calls("cuMemAllocManaged"), 0U);
  EXPECT_THAT(warnings, ElementsAre(mentions("concurrent managed access")));
}

TEST_F(ProbeTest, RefusedAdviceMeansTheDevicePool) {
  gpu.failing["cuMemAdvise"] = 101;
  const auto context = open({{"use_unified_memory", "1"}});
  EXPECT_FALSE(context->device().info().memory_advice);
  EXPECT_EQ(context->device().info().pool, PoolKind::kDevice);
  EXPECT_EQ(gpu.bytes_of(fake_cuda::Memory::Kind::kManaged), 0U);
  EXPECT_THAT(warnings, ElementsAre(mentions("cuMemAdvise")));
}

TEST_F(ProbeTest, OlderDriversGetPtxAndCallsThatTheyKnow) {
  for (const auto& [driver, ptx] :
       std::map<int, int>{{11000, 70}, {11080, 78}, {12040, 84}, {12060, 85}, {13000, 90}}) {
    gpu.driver_version = driver;
    const auto context = open({{"enable_fallback", "0"}});
    EXPECT_EQ(context->device().info().ptx_version, ptx);
    EXPECT_EQ(context->device().info().memory_pools, driver > 11000);
    context->device().allocate(100, "test");
  }
  EXPECT_EQ(runtime::newest_ptx_version(12090), 88);
  EXPECT_EQ(runtime::newest_ptx_version(14000), 90);
}

}  // namespace
}  // namespace taichi_like
