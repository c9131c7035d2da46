// Sparse layouts from C++.
#include <algorithm>
#include <numeric>
#include <vector>

#include "tests/cpp/api_test.h"
#include "tests/support/thrown.h"

namespace taichi_like {
namespace {

using CppSparse = ApiTest;
INSTANTIATE_FOR_EACH_ARCH(CppSparse);

TEST_P(CppSparse, WritesActivateAndLoopsVisitActiveCells) {
  const Cells<2> blocks = Cells<2>(context()).pointer({512, 512});
  const Cells<2> cells = blocks.dense({4, 8});
  const Field<int, 2> x(cells);
  const Field<int, 0> visits(context());
  run([&] { parallel_for(100, [&](auto i) { x(4 * i, 8 * i + 1) += i; }); });
  run([&] {
    parallel_for(blocks,
                 [&](auto block) { if_(block[0] % 2 == 1, [&] { blocks.deactivate(block); }); });
    parallel_for(x, [&](auto) { visits() += 1; });
  });
  EXPECT_EQ(visits.get(), 50 * 32);
  EXPECT_EQ(x.get({8, 17}), 2);
  EXPECT_EQ(x.get({4, 9}), 0);
  EXPECT_TRUE(run([&] { return blocks.is_active(Vector<int, 2>{2, 2}); }));
  blocks.deactivate_all();
  EXPECT_FALSE(run([&] { return blocks.is_active(Vector<int, 2>{2, 2}); }));
}

TEST_P(CppSparse, ListsGrowInParallel) {
  const Lists<1> lists = Cells<1>(context()).bitmasked(3).dynamic(500);
  const Field<int, 2> members(lists);
  run([&] {
    parallel_for(
        600, [&](auto i) { lists.append([&](auto slot) { members(i % 2, slot) = i; }, i % 2); });
  });
  EXPECT_EQ(run([&] { return lists.length(1); }), 300);
  std::vector<int> all = members.to_vector();
  EXPECT_EQ(std::reduce(all.begin(), all.end()), 599 * 300);
  run([&] { lists.clear(0); });
  all = members.to_vector();
  EXPECT_EQ(std::ranges::count(all, 0), 1200);
}

TEST_P(CppSparse, AFieldHasAGradient) {
  const Cells<1> cells = Cells<1>(context()).pointer(4).dense(2);
  const auto x = Field<float>(cells).with_grad();
  const auto loss = Field<float, 0>(context()).with_grad();
  x.set(3, 5);
  tape(loss, [&] { run([&] { parallel_for(x, [&](auto i) { loss() += x[i] * x[i] + x[i]; }); }); });
  EXPECT_THAT(x.grad().to_vector(), testing::ElementsAre(0, 0, 1, 11, 0, 0, 0, 0));
}

TEST_P(CppSparse, AHandleThatWasMovedFromStillWorks) {
  Cells<1> cells = Cells<1>(context()).pointer(4);
  // NOLINTBEGIN(bugprone-use-after-move, performance-move-const-arg)
  const Field<int> x(Cells<1>(std::move(cells)));
  x.set(1, 2);
  cells.deactivate_all();
  // NOLINTEND(bugprone-use-after-move, performance-move-const-arg)
  EXPECT_EQ(x.get(1), 0);
}

TEST_P(CppSparse, ALayoutInUseTakesNoMoreFields) {
  const Cells<1> cells = Cells<1>(context()).pointer(4);
  Field<float>(cells).set(1, 2);
  EXPECT_THAT(thrown<ArgumentError>([&] { const Field<float> late(cells); }),
              testing::HasSubstr("already in use"));
}

TEST_P(CppSparse, ASerialLoopVisitsOnlyActiveCells) {
  const Lists<0> list = Cells<0>(context()).dynamic(1000);
  const Field<int> members(list);
  run([&] {
    serial_for(3, [&](auto i) { list.append([&](auto slot) { members[slot] = i + 1; }); });
  });
  const int digits = run([&] {
    Var<int> number;
    serial_for(members, [&](auto i) {
      members[i] *= 2;
      number = 10 * number + members[i];
    });
    return number;
  });
  EXPECT_EQ(digits, 246);
  EXPECT_EQ(run([&] { return list.length(); }), 3);
  const auto nested = [&] { parallel_for(2, [&](auto) { serial_for(members, [](auto) {}); }); };
  EXPECT_THAT(thrown<KernelError>([&] { run(nested); }), testing::HasSubstr("test is_active"));
}

TEST_P(CppSparse, ACopyFromAnotherContextActivatesItsTarget) {
  const Field<ivec2> target(Cells<1>(context()).pointer(3));
  const Field<ivec2> source(Context({.arch = Arch::kCpu}), 3);
  source.fill({3, 4});
  target.copy_from(source);
  EXPECT_THAT(target.to_vector(), testing::Each(ivec2{3, 4}));
}

TEST_P(CppSparse, ASerialLoopOverDenseBlocksGoesByIndexAnywhere) {
  const Field<int, 2> x(Cells<2>(context()).dense({1, 2}).dense({2, 2}));
  run([&] {
    serial_for(1, [&](auto) {
      Var<int> count;
      serial_for(x, [&](auto index) { x[index] = atomic_add(count, 1); });
    });
  });
  EXPECT_THAT(x.to_vector(), testing::ElementsAre(0, 1, 2, 3, 4, 5, 6, 7));
}

}  // namespace
}  // namespace taichi_like
