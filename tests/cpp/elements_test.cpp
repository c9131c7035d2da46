// When C++ code holds an element itself, and when a copy of its value.
#include "tests/cpp/api_test.h"

namespace taichi_like {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

using CppElements = ApiTest;
INSTANTIATE_FOR_EACH_ARCH(CppElements);

TEST_P(CppElements, AResultThatIsReturnedByValueCannotChangeItsSource) {
  const Field<vec2> x(context(), 2);
  const auto named = [&] {
    auto element = x[0];
    return element;
  };
  const auto unnamed = [&] { return x[0]; };
  const auto entry = [&] {
    auto first = x[0][0];
    return first;
  };
  const auto is_refused = ThrowsMessage<KernelError>(HasSubstr("a copy of an element"));
  EXPECT_THAT([&] { run([&] { named() += 1; }); }, is_refused);
  EXPECT_THAT([&] { run([&] { unnamed() = 1; }); }, is_refused);
  EXPECT_THAT([&] { run([&] { named()[1] = 1; }); }, is_refused);
  EXPECT_THAT([&] { run([&] { entry() *= 2; }); }, is_refused);
  EXPECT_EQ(x.get(0), vec2{});
}

TEST_P(CppElements, AReturnedCopyKeepsItsValueAndAReferenceIsTheElement) {
  const Field<int> x(context(), 2);
  x.fill(3);
  const auto copy = [&] { return x[0]; };
  const auto element = [&]() -> decltype(auto) { return x[0]; };
  run([&] {
    const auto before = copy();
    element() += 4;
    x[1] = before * 2;
  });
  EXPECT_THAT(x.to_vector(), ElementsAre(7, 6));
}

TEST_P(CppElements, ANegativeConstantIndexIsRefused) {
  const Field<int, 2> x(context(), {2, 2});
  const auto is_refused = ThrowsMessage<KernelError>(HasSubstr("a negative index"));
  EXPECT_THAT([&] { run([&] { parallel_for(2, [&](auto i) { x(i, -1) = 1; }); }); }, is_refused);
  EXPECT_THAT([&] { run([&] { x[(ivec2{-1, 0})] = 1; }); }, is_refused);
}

}  // namespace
}  // namespace taichi_like
