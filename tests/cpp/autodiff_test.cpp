// Automatic differentiation.
#include <functional>
#include <future>
#include <stdexcept>
#include <string>
#include <vector>

#include "tests/cpp/api_test.h"
#include "tests/support/thrown.h"

namespace taichi_like {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class CppAutodiff : public ApiTest {
 protected:
  Field<double> variable(const std::vector<double>& values) const {
    const Field<double> field(context(), values.size());
    field.copy_from(values);
    return field.with_grad().with_dual();
  }
  Field<double, 0> scalar() const { return Field<double, 0>(context()).with_grad().with_dual(); }
};
INSTANTIATE_FOR_EACH_ARCH(CppAutodiff);

TEST_P(CppAutodiff, BothModesGoThroughAWhileLoop) {
  const auto x = variable({2, 3});
  const auto loss = scalar();
  const Kernel powers(context(), [&](const Expr<double>& limit) {
    parallel_for(x, [&](auto i) {
      Var<double> power = 1.0;
      while_([&] { return power < limit; }, [&] { power = power * x[i]; });
      loss() += power;
    });
  });
  tape(loss, [&] { powers(20); });
  EXPECT_EQ(loss.get(), 32 + 27);
  EXPECT_THAT(x.grad().to_vector(), ElementsAre(5 * 16, 3 * 9));

  x.dual().copy_from(std::vector{1.0, -1.0});
  forward_mode([&] { powers(20); });
  EXPECT_EQ(loss.dual().get(), 80 - 27);
}

TEST_P(CppAutodiff, NdarraysOutliveTheirHandlesInATape) {
  const auto x = Ndarray<double>(context(), 2).with_grad();
  const auto loss = scalar();
  const Kernel square(context(), [&](Array<const double> from, Array<double> to) {
    parallel_for(from, [&](auto i) { to[i] = from[i] * from[i]; });
  });
  const Kernel add_up(context(), [&](Array<const double> values) {
    parallel_for(values, [&](auto i) { loss() += values[i]; });
  });
  x.copy_from(std::vector{1.0, 2.0});
  tape(loss, [&] {
    const auto squares = Ndarray<double>(context(), 2).with_grad();
    const auto fourths = Ndarray<double>(context(), 2).with_grad();
    square(x, squares);
    square(squares, fourths);
    add_up(fourths);
  });
  EXPECT_THAT(x.grad().to_vector(), ElementsAre(4, 32));
}

TEST_P(CppAutodiff, AMaximumRoundsAsItsAdjointOnceItHasAGradient) {
  const auto x = variable({1, 3, 2});
  const Field<double, 0> top(context());
  const Kernel largest(context(),
                       [&] { parallel_for(x, [&](auto i) { atomic_max(top(), x[i] * x[i]); }); });
  largest();
  EXPECT_THAT(largest.inspect().ir, testing::Not(HasSubstr("strict_math")));
  tape(top.with_grad(), [&] { largest(); });
  EXPECT_THAT(largest.inspect().ir, HasSubstr("strict_math"));
  EXPECT_THAT(x.grad().to_vector(), ElementsAre(0, 6, 0));
}

TEST_P(CppAutodiff, GradientsCanBeStoppedAndReplaced) {
  const auto x = variable({2});
  const auto loss = scalar();
  const Kernel add(context(), [&](const Expr<double>& factor) { loss() += factor * x[0]; });
  const Kernel stopped(context(), [&] {
    stop_grad(x);
    loss() += x[0];
  });
  tape(loss, [&] {
    add(1000);
    loss.fill(0);
    add(1);
    stopped();
    no_grad([&] { add(100); });
    grad_replaced([&] { add(10); }, [&] { add.grad(20); });
  });
  EXPECT_EQ(x.grad().get(0), 21);
}

TEST_P(CppAutodiff, MistakesAreExplained) {
  const auto x = variable({2});
  const auto loss = scalar();
  const Kernel read(context(), [&] { loss() += x[0] * x[0]; });
  const Kernel noisy(context(), [&] { loss() += x[0] * random<double>(); });
  EXPECT_THAT(thrown<KernelError>([&] { noisy.grad(); }), HasSubstr("random number"));
  EXPECT_THAT(thrown<ArgumentError>([&] { Field<float>(context(), 1).grad(); }),
              HasSubstr("with_grad()"));
  tape(loss, [&] { read(); });
  EXPECT_EQ(x.grad().get(0), 4);
}

TEST_P(CppAutodiff, TheHostMayOverwriteWhatWasRead) {
  const auto x = Ndarray<double>(context(), 1).with_grad();
  const Ndarray<double> constant(context(), 1);
  const auto loss = scalar();
  const Kernel square(context(), [&](Array<const double> v) { loss() += v[0] * v[0]; });
  const std::vector<std::function<void()>> overwrites{[&] { x.fill(3); }, [&] { x.set(0, 3); },
                                                      [&] { x.copy_from(constant); },
                                                      [&] { x.copy_from(std::vector{3.0}); }};
  constant.fill(3);
  for (const auto& overwrite : overwrites) {
    x.fill(2);
    tape(loss, [&] {
      square(x);
      overwrite();
      square(x);
    });
    EXPECT_EQ(loss.get(), 13);
    EXPECT_EQ(x.grad().get(0), 4);
    EXPECT_EQ(x.get(0), 3);
  }
}

TEST_P(CppAutodiff, SwappedBuffersWithoutGradientsAreFollowedAtAnyBudget) {
  const auto rate = variable({1.01});
  const auto loss = scalar();
  const Ndarray<double> first(context(), 1);
  const Ndarray<double> second(context(), 1);
  const Kernel grow(context(),
                    [&](Array<const double> from, Array<double> to) { to[0] = from[0] * rate[0]; });
  const Kernel measure(context(), [&](Array<const double> state) { loss() += state[0]; });
  const auto simulate = [&] {
    first.fill(1);
    for (int step = 0; step < 50; ++step) {
      grow(first, second);
      step % 2 == 0 ? grow(second, first) : first.copy_from(second);
    }
    measure(first);
  };
  for (const TapeOptions options : {TapeOptions{}, TapeOptions{.memory_bytes = 0}}) {
    tape(loss, simulate, options);
    EXPECT_NEAR(rate.grad().get(0), 75 * std::pow(1.01, 74), 1e-9);
    EXPECT_EQ(first.get(0), loss.get());
  }
}

TEST_P(CppAutodiff, ATapeNeverClearsAnotherThreadsGradients) {
  const auto x = variable({2});
  const auto y = variable({3});
  const auto x_loss = scalar();
  const auto y_loss = scalar();
  const Kernel square_x(context(), [&] { x_loss() += x[0] * x[0]; });
  const Kernel square_y(context(), [&] { y_loss() += y[0] * y[0]; });
  const auto overlap = [&](TapeOptions first, TapeOptions second) {
    const auto other = [&] { tape(y_loss, [&] { square_y(); }, second); };
    const auto body = [&] {
      square_x();
      std::async(std::launch::async, other).get();
    };
    tape(x_loss, body, first);
  };
  const TapeOptions keeps{.clear_gradients = false};
  EXPECT_THAT(thrown<ArgumentError>([&] { overlap({}, keeps); }), HasSubstr("another thread"));
  EXPECT_THAT(thrown<ArgumentError>([&] { overlap(keeps, {}); }), HasSubstr("another thread"));
  overlap(keeps, keeps);
  EXPECT_EQ(x.grad().get(0), 4);
  EXPECT_EQ(y.grad().get(0), 6);
}

TEST_P(CppAutodiff, AReplacedGradientKeepsItsOwnException) {
  const auto step = [] { grad_replaced([] {}, [] { throw std::out_of_range("mine"); }); };
  EXPECT_EQ(thrown<std::out_of_range>([&] { tape(scalar(), step); }), "mine");
}

TEST_P(CppAutodiff, TheHostsDataIsAnInputAtFirstAndAConstantLater) {
  const auto x = variable({0, 0});
  const auto y = variable({0, 0});
  const auto loss = scalar();
  const Kernel square(context(), [&] { parallel_for(x, [&](auto i) { y[i] = x[i] * x[i]; }); });
  const Kernel add_up(context(), [&] { parallel_for(y, [&](auto i) { loss() += y[i]; }); });
  const auto simulate = [&](const std::function<void()>& between) {
    y.fill(0);
    x.copy_from(std::vector{3.0, 4.0});
    square();
    between();
    add_up();
  };
  tape(loss, [&] { simulate([&] { y.set(0, 1); }); });
  EXPECT_THAT(x.grad().to_vector(), ElementsAre(0, 8));
  tape(loss, [&] { simulate([&] { y.copy_from(std::vector{1.0, 1.0}); }); });
  EXPECT_THAT(x.grad().to_vector(), ElementsAre(0, 0));
  x.dual().fill(1);
  forward_mode([&] { simulate([&] { y.set(0, 1); }); });
  EXPECT_EQ(loss.dual().get(), 8);
}

}  // namespace
}  // namespace taichi_like
