// Modules, launches and faults on a real GPU.
#include <array>
#include <vector>

#include "runtime/cuda/cuda_stream.h"
#include "tests/support/arch_test.h"
#include "tests/support/forked_child.h"
#include "tests/support/thrown.h"

namespace taichi_like::runtime {
namespace {

// Adds arguments[1] to the 32-bit element of the array at arguments[0] that each thread owns.
constexpr const char* kAddPtx = R"(.version 7.0
.target sm_50
.address_size 64
.visible .entry add(.param .align 8 .b8 arguments[16]) {
  .reg .b32 %block, %size, %thread, %index, %value, %amount;
  .reg .b64 %base, %element;
  ld.param.u64 %base, [arguments];
  ld.param.u32 %amount, [arguments+8];
  mov.u32 %block, %ctaid.x;
  mov.u32 %size, %ntid.x;
  mov.u32 %thread, %tid.x;
  mad.lo.u32 %index, %block, %size, %thread;
  mad.wide.u32 %element, %index, 4, %base;
  ld.global.u32 %value, [%element];
  add.u32 %value, %value, %amount;
  st.global.u32 [%element], %value;
  ret;
}
)";

using LaunchTest = ArchTest;
INSTANTIATE_FOR_ARCHS(LaunchTest, Arch::kCuda);

TEST_P(LaunchTest, QueuedLaunchesKeepTheirOwnArgumentsInEitherPool) {
  for (const PoolKind pool : {PoolKind::kDevice, PoolKind::kManaged}) {
    const auto pooled = make_context({.memory_pool = pool});
    CudaDevice& gpu = *pooled->cuda();
    const auto module = gpu.load_module(kAddPtx);
    std::vector<int> values(8 * 128);
    const auto memory = gpu.allocate(values.size() * sizeof(int), "test");
    for (abi::Word amount = 1; amount <= 100; ++amount) {
      gpu.launch({module->function("add"), 8, 128, std::array{memory->address(), amount}}, {"add"});
    }
    gpu.copy_to_host(values.data(), memory->address(), memory->size());
    EXPECT_THAT(values, testing::Each(5050));
  }
}

TEST_P(LaunchTest, ReportsOccupancy) {
  const auto module = context->cuda()->load_module(kAddPtx);
  EXPECT_EQ(module->max_active_blocks(module->function("add"), 256),
            context->device().info().max_threads_per_multiprocessor / 256);
}

TEST_P(LaunchTest, MistakesLeaveTheDeviceUsable) {
  CudaDevice& gpu = *context->cuda();
  EXPECT_THAT(thrown<DeviceError>(
                  [&] { gpu.load_module(std::string(kAddPtx) + ".entry bad() { frobnicate; }"); }),
              mentions("INVALID_PTX", "frobnicate"));
  const auto module = gpu.load_module(kAddPtx);
  EXPECT_THAT(thrown<DeviceError>([&] { module->function("absent"); }),
              testing::HasSubstr("'absent'"));
  const std::array<abi::Word, 2> arguments{};
  EXPECT_THAT(thrown<DeviceError>(
                  [&] { gpu.launch({module->function("add"), 1, 4096, arguments}, {"add"}); }),
              testing::HasSubstr("blocks of 4096"));
  EXPECT_NO_THROW(gpu.synchronize());
}

TEST_P(LaunchTest, AForkedChildIsToldToSpawn) {
  EXPECT_TRUE(passes_in_forked_child([&] {
    EXPECT_THAT(thrown<DeviceLostError>([&] { context->device().allocate(8, "test"); }),
                testing::HasSubstr("'spawn'"));
    context.reset();
  }));
  EXPECT_NO_THROW(context->device().synchronize());
}

}  // namespace
}  // namespace taichi_like::runtime
