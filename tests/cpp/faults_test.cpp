// Stray accesses, other faults, and iterations that meet, under default settings.
#include <algorithm>
#include <numeric>
#include <tuple>
#include <vector>

#include "tests/cpp/api_test.h"

namespace taichi_like {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;
using Int = const Expr<int>&;

class CppFaults : public ApiTest {
 protected:
  // A GPU reports at the next sync.
  template <class Body, class... Arguments>
  auto launch(Body body, Arguments... arguments) const {
    return [=, this] {
      run(body, arguments...);
      context().sync();
    };
  }
};
INSTANTIATE_FOR_EACH_ARCH(CppFaults);

TEST_P(CppFaults, AStrayWriteTouchesNothingAndIsReported) {
  const Field<int> x(context(), 4);
  const auto shift = [&](Int by) { parallel_for(x, [&](Int i) { x[i + by] = 7; }); };
  EXPECT_THAT(launch(shift, 1), ThrowsMessage<AssertionError>(AllOf(HasSubstr("out of range"),
                                                                    HasSubstr("faults_test.cpp"))));
  EXPECT_THAT(x.to_vector(), ElementsAre(0, 7, 7, 7));
  EXPECT_THROW(launch([&](Int i) { x[i] += 1; }, -1)(), AssertionError);
  EXPECT_THAT(x.to_vector(), ElementsAre(0, 7, 7, 7));
}

TEST_P(CppFaults, AStrayReadIsZero) {
  const Field<int> x(context(), 4);
  x.fill(5);
  EXPECT_EQ(run([&](Int i) { return std::tuple(x[i] + 1, x[i + 1] + 1, x[-i] + 1); }, 3),
            std::tuple(6, 1, 1));
}

TEST_P(CppFaults, DivisionByZeroIsReportedUnlessDiscarded) {
  EXPECT_THAT(launch([](Int a) { return 7 / a; }, 0),
              ThrowsMessage<AssertionError>(HasSubstr("by zero")));
  EXPECT_EQ(run([](Int a) { return select(a != 0, 7 / a, -1); }, 0), -1);
}

TEST_P(CppFaults, SharedPlacesGiveTheResultOfRunningInOrder) {
  constexpr int kCount = 20000;
  std::vector<int> values(kCount);
  for (int k = 0; k < kCount; ++k) values[k] = k * 7919 % 1009;
  const Field<int> x(context(), kCount);
  x.copy_from(values);
  const auto [sum, largest, where] = run([&] {
    Var total = 0, most = 0, best = 0, place = 0;
    parallel_for(x, [&](Int i) {
      total = total + x[i];
      most = max(most, x[i]);
    });
    parallel_for(x, [&](Int i) {
      if_(x[i] > best, [&] {
        best = x[i];
        place = i;
      });
    });
    parallel_for(range(1, kCount), [&](Int i) { x[i] += x[i - 1]; });
    return std::tuple(total, most, place);
  });
  EXPECT_EQ(largest, 1008);
  EXPECT_EQ(where, std::ranges::max_element(values) - values.begin());
  std::partial_sum(values.begin(), values.end(), values.begin());
  EXPECT_EQ(sum, values.back());
  EXPECT_EQ(x.to_vector(), values);
}

}  // namespace
}  // namespace taichi_like
