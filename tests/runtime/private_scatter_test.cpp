#include "runtime/cpu/private_scatter.h"

#include <gmock/gmock.h>

#include <array>

#include "tests/support/forked_child.h"

namespace taichi_like::runtime {
namespace {

TEST(PrivateScatterTest, AChildForkedInTheMiddleOfALoopInheritsNoSums) {
  ThreadPool threads(1);
  PrivateScatter scatter(threads, threads.size());
  std::array<int, 4> target{};
  std::array copies{ScatterCopy{.scalar = ScatterCopy::Scalar::kInt32,
                                .shape = {4},
                                .columns = {{reinterpret_cast<std::byte*>(target.data()), {1}}},
                                .reach = {0}}};
  const auto begin_loop_that_adds_one = [&](int cell) {
    scatter.prepare(copies);
    std::byte* memory = scatter.claim(0);
    ++reinterpret_cast<int*>(memory + copies[0].cells_offset)[cell];
    memory[copies[0].marks_offset] = std::byte{1};
  };
  begin_loop_that_adds_one(0);
  EXPECT_TRUE(passes_in_forked_child([&] {
    begin_loop_that_adds_one(2);
    scatter.merge(copies);
    EXPECT_THAT(target, testing::ElementsAre(0, 0, 1, 0));
  }));
  scatter.merge(copies);
  EXPECT_THAT(target, testing::ElementsAre(1, 0, 0, 0));
}

}  // namespace
}  // namespace taichi_like::runtime
