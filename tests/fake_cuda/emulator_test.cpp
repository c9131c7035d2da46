// The emulator must notice what a GPU would refuse, or its passes would mean little.
#include <fmt/format.h>

#include "tests/fake_cuda/fake_gpu_test.h"
#include "tests/support/thrown.h"

namespace taichi_like {
namespace {

class EmulatorTest : public FakeGpuTest {
 protected:
  EmulatorTest() { gpu.emulates = true; }

  // Runs 64 threads, each with the address of its own word in %own, and gives those words.
  std::vector<std::uint32_t> run(std::string_view body) {
    const auto context = open();
    const auto module = context->cuda()->load_module(fmt::format(R"(.version 7.0
      .entry test(.param .b8 arguments[8]) {{
        .shared .b32 table[64];
        ld.param.b64 %first, [arguments];
        mad.wide.u32 %own, %tid.x, 4, %first;
        {}
        ret;
      }})",
                                                                 body));
    std::vector<std::uint32_t> words(64);
    const auto memory = context->cuda()->allocate(sizeof(std::uint32_t) * words.size(), "words");
    context->cuda()->launch({module->function("test"), 1, 64, std::vector{memory->address()}},
                            {"test"});
    context->cuda()->copy_to_host(words.data(), memory->address(), sizeof(std::uint32_t) * 64);
    return words;
  }

  std::string failure_of(std::string_view body) {
    return thrown<DeviceError>([&] { run(body); });
  }
};

TEST_F(EmulatorTest, ThreadsMeetAtShufflesAndBarriers) {
  const auto words = run(R"(
    shfl.sync.bfly.b32 %partner, %tid.x, 1, 31, -1;
    mad.wide.u32 %slot, %tid.x, 4, table;
    st.shared.b32 [%slot], %partner;
    bar.sync 0;
    xor.b64 %slot, %slot, 128;
    ld.shared.b32 %far, [%slot];
    st.global.b32 [%own], %far;)");
  for (std::uint32_t thread = 0; thread < 64; ++thread) EXPECT_EQ(words[thread], thread ^ 33);
}

TEST_F(EmulatorTest, AThreadMayWaitForAnotherOfItsWarp) {
  const auto words = run(R"(
    setp.eq.u32 %leads, %tid.x, 5;
    @%leads bra lead;
    wait: ld.volatile.global.b32 %flag, [%first+20];
    setp.eq.u32 %unset, %flag, 0;
    @%unset bra wait;
    lead: st.global.b32 [%own], 7;)");
  EXPECT_THAT(words, testing::Each(7));
}

TEST_F(EmulatorTest, AStrayAddressFaults) {
  EXPECT_THAT(failure_of("st.global.b32 [%own+1073741824], 1;"), mentions("ILLEGAL_ADDRESS"));
}

TEST_F(EmulatorTest, AnAddressPastASharedArrayFaults) {
  EXPECT_THAT(failure_of("st.shared.b32 [table+256], 1;"), mentions("ILLEGAL_ADDRESS"));
}

TEST_F(EmulatorTest, AMisalignedVectorFaults) {
  EXPECT_THAT(failure_of("st.global.v2.b32 [%own], {1, 2};"), mentions("MISALIGNED"));
}

TEST_F(EmulatorTest, AStoreOfPartOfAFloatIsRefused) {
  EXPECT_THAT(failure_of("cvt.rn.f64.s32 %real, %tid.x; st.global.b32 [%own], %real;"),
              mentions("part of a float"));
}

TEST_F(EmulatorTest, AWarpThatWaitsInTwoWaysFaults) {
  EXPECT_THAT(failure_of(R"(
    setp.eq.u32 %leads, %tid.x, 0;
    @%leads barrier.sync 0;
    bar.warp.sync -1;)"),
              mentions("LAUNCH_FAILED"));
}

TEST_F(EmulatorTest, AnUnknownInstructionIsNamed) {
  EXPECT_THAT(failure_of("dp4a.u32.u32 %a, 1, 2, 3;"), mentions("lacks dp4a"));
}

}  // namespace
}  // namespace taichi_like
