#include "runtime/cuda/block_choice.h"

#include <gtest/gtest.h>

#include <algorithm>

namespace taichi_like::runtime {
namespace {

std::uint32_t block_with_registers(int registers) {
  return block_for_occupancy(256, [&](std::uint32_t block) {
    return std::min(2048, 65536 / registers) / static_cast<int>(block);
  });
}

TEST(BlockChoice, ShrinksOnlyWhereClearlyMoreThreadsFit) {
  EXPECT_EQ(block_with_registers(16), 256U);
  EXPECT_EQ(block_with_registers(40), 256U);
  EXPECT_EQ(block_with_registers(72), 128U);
  EXPECT_EQ(block_with_registers(200), 64U);
}

TEST(BlockChoice, SpreadsShortLoopsOverTheMultiprocessors) {
  EXPECT_EQ(block_for_spread(256, 1 << 20, 132, true), 256U);
  EXPECT_EQ(block_for_spread(256, 10000, 132, true), 64U);
  EXPECT_EQ(block_for_spread(256, 0, 132, true), 32U);
  EXPECT_EQ(block_for_spread(256, 512, 132, false), 128U);
}

}  // namespace
}  // namespace taichi_like::runtime
