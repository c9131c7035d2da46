// The GPU's pools on cards that are small, crowded or old.
#include "tests/fake_cuda/fake_gpu_test.h"

namespace taichi_like {
namespace {

using testing::ElementsAre;
using Kind = fake_cuda::Memory::Kind;

class GpuMemoryTest : public FakeGpuTest, public testing::WithParamInterface<std::string> {
 protected:
  runtime::Device& open_device(detail::Options options = {}) {
    gpu.attributes[fake_cuda::kMemoryPools] = GetParam() == "stream_ordered";
    options["memory_pool"] = GetParam() == "managed" ? "managed" : "device";
    context = open(options);
    return context->device();
  }

  void TearDown() override {
    context.reset();
    FakeGpuTest::TearDown();
  }

  std::shared_ptr<detail::Context> context;
};

INSTANTIATE_TEST_SUITE_P(, GpuMemoryTest, testing::Values("stream_ordered", "plain", "managed"),
                         [](const auto& test) { return test.param; });

TEST_P(GpuMemoryTest, UsesItsOwnKindOfMemoryAndZeroesIt) {
  runtime::Device& device = open_device();
  const auto memory = device.allocate(1000, "test");
  const std::map<std::string, Kind> kinds = {
      {"stream_ordered", Kind::kPooled}, {"plain", Kind::kPlain}, {"managed", Kind::kManaged}};
  EXPECT_GE(gpu.bytes_of(kinds.at(GetParam())), 1000 + abi::kReadSlackBytes);
  std::vector<char> bytes(1000, 1);
  device.copy_to_host(bytes.data(), memory->address(), bytes.size());
  EXPECT_THAT(bytes, testing::Each(0));
  EXPECT_FALSE(gpu.busy);
}

TEST_P(GpuMemoryTest, TheCapIsNoReservation) {
  runtime::Device& device = open_device({{"device_memory_fraction", "0.9"}});
  EXPECT_EQ(gpu.free_bytes(), gpu.total_bytes);
  const auto tiny = device.allocate(4, "test");
  EXPECT_LT(gpu.total_bytes - gpu.free_bytes(), 64 * kMiB);
  EXPECT_EQ(device.memory_stats().reserved_bytes, gpu.total_bytes - gpu.free_bytes());
}

TEST_P(GpuMemoryTest, ZeroBytesIsAValidSize) {
  runtime::Device& device = open_device();
  const auto empty = device.allocate(0, "test");
  device.copy_to_host(nullptr, empty->address(), 0);
  EXPECT_NE(empty->address(), 0U);
}

TEST_P(GpuMemoryTest, AWarmAllocationMakesNoDriverCall) {
  runtime::Device& device = open_device();
  device.allocate(kMiB, "test");
  gpu.calls.clear();
  device.allocate_uninitialized(kMiB, "test");
  EXPECT_THAT(gpu.calls, testing::IsEmpty());
}

TEST_P(GpuMemoryTest, ACrowdedSmallCardWorksAndKeepsHeadroom) {
  gpu.total_bytes = 2048 * kMiB;
  gpu.foreign_bytes = gpu.total_bytes - 300 * kMiB;
  runtime::Device& device = open_device();
  const auto kept = device.allocate_uninitialized(150 * kMiB, "sim.py:3");
  EXPECT_THAT(thrown<OutOfMemoryError>([&] { device.allocate(100 * kMiB, "sim.py:9"); }),
              mentions("GPU memory", "sim.py:9 asked for 100.0 MiB", "150.0 MiB  sim.py:3",
                       "free on the card 1", "left for other libraries"));
  EXPECT_GE(gpu.free_bytes(), 128 * kMiB);
}

TEST_P(GpuMemoryTest, AnExplicitFractionMayUseTheHeadroomButNotMore) {
  gpu.total_bytes = 2048 * kMiB;
  gpu.foreign_bytes = gpu.total_bytes - 300 * kMiB;
  runtime::Device& device = open_device({{"device_memory_fraction", "1"}});
  const auto kept = device.allocate_uninitialized(280 * kMiB, "test");
  EXPECT_THROW(device.allocate(40 * kMiB, "test"), OutOfMemoryError);
}

TEST_P(GpuMemoryTest, FreeMemoryDropsAfterTheProbeAndComesBack) {
  runtime::Device& device = open_device();
  gpu.foreign_bytes = gpu.total_bytes - 100 * kMiB;
  EXPECT_THAT(thrown<OutOfMemoryError>([&] { device.allocate(500 * kMiB, "test"); }),
              mentions("free on the card 100.0 MiB", "other libraries and processes"));
  EXPECT_EQ(device.allocate(kMiB, "test")->size(), kMiB);
  gpu.foreign_bytes = 0;
  EXPECT_EQ(device.allocate_uninitialized(500 * kMiB, "test")->size(), 500 * kMiB);
}

TEST_P(GpuMemoryTest, TheDriverRefusesMemoryThatItCalledFree) {
  runtime::Device& device = open_device();
  gpu.failing = {{"cuMemAlloc_v2", 2}, {"cuMemAllocFromPoolAsync", 2}, {"cuMemAllocManaged", 2}};
  EXPECT_THAT(thrown<OutOfMemoryError>([&] { device.allocate(kMiB, "sim.py:1"); }),
              mentions("sim.py:1 asked for 1.0 MiB"));
  EXPECT_EQ(device.memory_stats().reserved_bytes, 0U);
}

TEST_P(GpuMemoryTest, CachedAndPendingFreesMakeRoom) {
  runtime::Device& device = open_device();
  device.allocate_uninitialized(200 * kMiB, "cached");
  device.allocate_uninitialized(6000 * kMiB, "too large to cache");
  EXPECT_EQ(device.allocate_uninitialized(7600 * kMiB, "test")->size(), 7600 * kMiB);
}

TEST_P(GpuMemoryTest, DeadArraysDoNotStarveOthers) {
  runtime::Device& device = open_device();
  for (std::size_t size = 100; size < 150; ++size) device.allocate_uninitialized(size * kMiB, "x");
  device.synchronize();
  EXPECT_LE(gpu.total_bytes - gpu.free_bytes(), 512 * kMiB);
  device.empty_cache();
  EXPECT_EQ(gpu.free_bytes(), gpu.total_bytes);
}

TEST_P(GpuMemoryTest, AnAllocationOutlivesItsContext) {
  auto memory = open_device().allocate(kMiB, "test");
  context.reset();
  EXPECT_EQ(gpu.memory.size(), 1U);
  memory.reset();
  EXPECT_EQ(gpu.free_bytes(), gpu.total_bytes);
}

using ManagedPoolTest = FakeGpuTest;

TEST_F(ManagedPoolTest, AnIntegratedGpuGetsAdvisedAndPrefetchedHostViews) {
  gpu.attributes[fake_cuda::kIntegrated] = 1;
  const auto context = open();
  gpu.advice.clear();
  const auto memory = context->device().allocate(64, "test");
  runtime::host_pointer(memory->address())[5] = std::byte{7};
  char seen = 0;
  context->device().copy_to_host(&seen, memory->address() + 5, 1);
  EXPECT_EQ(seen, 7);
  EXPECT_THAT(gpu.advice, ElementsAre(3));  // the preferred location
  EXPECT_TRUE(gpu.memory.at(memory->address()).resident);
}

TEST_F(ManagedPoolTest, GoesPastTheFreeVramOnlyForDeviceMemoryGb) {
  gpu.total_bytes = 2048 * kMiB;
  EXPECT_THROW(open({{"memory_pool", "managed"}})->device().allocate(3072 * kMiB, "test"),
               OutOfMemoryError);

  const auto context = open({{"device_memory_GB", "4"}});
  EXPECT_THAT(warnings, ElementsAre(mentions("device_memory_GB=4", "pages")));
  gpu.advice.clear();
  const auto large = context->device().allocate_uninitialized(3072 * kMiB, "test");
  EXPECT_THAT(gpu.advice, ElementsAre(5));  // accessed by, which keeps thrash protection on
  EXPECT_THAT(thrown<OutOfMemoryError>([&] { context->device().allocate(1024 * kMiB, "test"); }),
              mentions("The cap comes from device_memory_GB=4"));
}

using DevicePoolTest = FakeGpuTest;

TEST_F(DevicePoolTest, PlainAllocationsReplaceAPoolThatCannotBeCreated) {
  gpu.failing["cuMemPoolCreate"] = 801;
  const auto memory = open()->device().allocate(100, "test");
  EXPECT_GT(gpu.bytes_of(Kind::kPlain), 0U);
}

}  // namespace
}  // namespace taichi_like
