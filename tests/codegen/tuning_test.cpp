// Which of the autotuner's wishes a loop follows.
#include <gtest/gtest.h>

#include <string>

#include "codegen/ir/parser.h"
#include "tests/codegen/targets.h"

namespace taichi_like::codegen {
namespace {

// x[i] = x[i + offset], with `attribute` on the loop.
std::string shift_by(int offset, const std::string& attribute = "") {
  return "@0 = field f32 shape(4000000)\nparallel (%i = 1 to 4000000) " + attribute +
         " {\n  %j = add %i, " + std::to_string(offset) +
         "\n  %x = load @0[%j]\n  %y = add %x, 1.0\n  store @0[%i], %y\n}\n";
}

struct Tuned {
  Tuned(const std::string& text, const Target& target, const LoopTuning& wish) {
    const Artifact lowered = lower(ir::parse(text), target, {.tuning = {wish}});
    launch = lowered.plan.tasks.front();
    lanes = lowered.module.plan(launch.task).lanes;
  }

  TaskLaunch launch;
  int lanes = 0;
};

TEST(Tuning, AnIndependentLoopFollowsWithinLimits) {
  const Tuned usual(shift_by(0), avx2(), {});
  EXPECT_EQ(Tuned(shift_by(0), avx2(), {.lanes_shift = -1}).lanes, usual.lanes / 2);
  EXPECT_EQ(Tuned(shift_by(0), avx2(), {.lanes_shift = 5}).lanes, 32);
  EXPECT_GT(Tuned(shift_by(0), avx2(), {.grain_shift = 3}).launch.grain, 7 * usual.launch.grain);
  EXPECT_EQ(Tuned(shift_by(0), *gpu(), {.block_size = 64}).launch.block_size, 64U);
}

TEST(Tuning, ASweepKeepsOneLaneAndItsChunks) {
  const Tuned tuned(shift_by(-1), avx2(), {.lanes_shift = 1, .grain_shift = -8});
  EXPECT_EQ(tuned.lanes, 1);
  EXPECT_EQ(tuned.launch.grain, Tuned(shift_by(-1), avx2(), {}).launch.grain);
}

TEST(Tuning, AnExplicitBlockSizeHolds) {
  const Tuned tuned(shift_by(0, "block_size(96)"), *gpu(), {.block_size = 512});
  EXPECT_EQ(tuned.launch.block_size, 96U);
  EXPECT_FALSE(tuned.launch.any_block);
}

}  // namespace
}  // namespace taichi_like::codegen
