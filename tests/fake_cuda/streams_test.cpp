// Ordering with other libraries' streams.
#include "runtime/cuda/cuda_stream.h"
#include "tests/fake_cuda/fake_gpu_test.h"
#include "tests/support/forked_child.h"

namespace taichi_like {
namespace {

class OtherStreamsTest : public FakeGpuTest {
 protected:
  // The calls that queue or wait, since the last time.
  std::vector<std::string> take_calls() {
    std::vector<std::string> calls = std::exchange(gpu.calls, {});
    std::erase_if(calls, [](const std::string& call) {
      return call != "cuStreamWaitEvent" && call != "cuLaunchKernel" && call != "cuMemsetD8Async" &&
             call != "cuCtxSynchronize";
    });
    return calls;
  }

  int theirs = 0;
};

using testing::ElementsAre;

TEST_F(OtherStreamsTest, WorkIsOrderedOnBothSidesUntilTheLastLinkGoes) {
  const auto context = open();
  const auto module = context->cuda()->load_module(kEmptyPtx);
  const auto memory = context->device().allocate(64, "test");
  runtime::OtherStreams& others = context->cuda()->stream()->others();
  others.link(&theirs);
  others.link(&theirs);
  take_calls();
  launch(*context, *module, "step");
  EXPECT_THAT(take_calls(),
              ElementsAre("cuStreamWaitEvent", "cuLaunchKernel", "cuStreamWaitEvent"));
  others.unlink(&theirs);
  context->device().fill_zero(memory->address(), 64);
  EXPECT_THAT(take_calls(),
              ElementsAre("cuStreamWaitEvent", "cuMemsetD8Async", "cuStreamWaitEvent"));
  others.unlink(&theirs);
  EXPECT_THAT(take_calls(), ElementsAre("cuStreamWaitEvent"));
  others.link(nullptr);  // the legacy stream
  launch(*context, *module, "step");
  EXPECT_THAT(take_calls(), ElementsAre("cuLaunchKernel"));
}

TEST_F(OtherStreamsTest, OnlyLentMemoryIsWaitedForWhenItIsFreed) {
  const auto context = open();
  auto lent = context->device().allocate_uninitialized(64, "test");
  auto own = context->device().allocate_uninitialized(64, "test");
  context->cuda()->stream()->others().lend(*lent);
  take_calls();
  own.reset();
  EXPECT_THAT(take_calls(), ElementsAre());
  lent.reset();
  EXPECT_THAT(take_calls(), ElementsAre("cuCtxSynchronize"));
  context->device().allocate_uninitialized(64, "the same block again");
  EXPECT_THAT(take_calls(), ElementsAre());
}

TEST_F(OtherStreamsTest, AForkedChildDropsViewsWithoutTheDriver) {
  const auto context = open();
  auto memory = context->device().allocate(64, "test");
  runtime::OtherStreams& others = context->cuda()->stream()->others();
  others.lend(*memory);
  others.link(&theirs);
  EXPECT_TRUE(passes_in_forked_child([&] {
    gpu.calls.clear();
    EXPECT_THAT(thrown<DeviceLostError>([&] { others.follow(&theirs); }), mentions("'spawn'"));
    others.unlink(&theirs);
    memory.reset();
    EXPECT_THAT(gpu.calls, testing::IsEmpty());
  }));
}

}  // namespace
}  // namespace taichi_like
