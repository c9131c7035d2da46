// The fixture of the tests that drive the real runtime over the fake driver.
#pragma once

#include <gmock/gmock.h>

#include <memory>
#include <string>
#include <vector>

#include "runtime/cuda/cuda_stream.h"
#include "taichi_like/core/context.h"
#include "tests/fake_cuda/library/gpu.h"
#include "tests/support/clean_environment.h"
#include "tests/support/thrown.h"

namespace taichi_like {

using fake_cuda::kMiB;

inline constexpr const char* kEmptyPtx = ".version 7.0";

// Starts with a healthy 8 GiB card, and ends by checking for misuse and leaks.
class FakeGpuTest : public testing::Test {
 protected:
  FakeGpuTest() { gpu = {}; }

  void TearDown() override { expect_clean_driver(); }

  // Objects may be left to go with the context only if the runtime could not reach the driver.
  void expect_clean_driver(std::size_t unreachable_objects = 0) const {
    EXPECT_THAT(gpu.misuses, testing::IsEmpty());
    EXPECT_EQ(gpu.context_references, 0);
    EXPECT_EQ(fake_cuda::context_stack().depth, 0U);
    if (gpu.fault == 0) {
      EXPECT_LE(gpu.abandoned_objects, unreachable_objects);
    }
  }

  // A CUDA context whose warnings go to `warnings`.
  std::shared_ptr<detail::Context> open(detail::Options options = {}) {
    options.emplace("arch", "cuda");
    const detail::Callbacks callbacks{
        .warn = [this](std::string_view message) { warnings.emplace_back(message); }};
    return std::make_shared<detail::Context>(Settings(), callbacks, options);
  }

  // Queues a kernel that does nothing, unless it is the fake's faulting one.
  static void launch(detail::Context& context, const runtime::CudaModule& module,
                     const std::string& name) {
    const std::vector<abi::Word> arguments(abi::kHeaderWords);
    context.cuda()->launch({module.function(name), 4, 128, arguments}, {name});
  }

  CleanEnvironment environment;
  fake_cuda::Gpu& gpu = fake_cuda::gpu();
  std::vector<std::string> warnings;
};

}  // namespace taichi_like
