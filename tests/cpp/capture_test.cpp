// Capture and replay.
#include <stdexcept>
#include <vector>

#include "tests/cpp/api_test.h"
#include "tests/support/thrown.h"

namespace taichi_like {
namespace {

using CppCapture = ApiTest;
INSTANTIATE_FOR_EACH_ARCH(CppCapture);

TEST_P(CppCapture, AReplayGivesWhatPlainLaunchesDo) {
  const auto simulate = [&](bool captured) {
    const Context fresh(context().settings());
    const Field<unsigned> x(fresh, 500);
    const Ndarray<unsigned> extra(fresh, 500);
    const Kernel shake(fresh, [&](Array<unsigned> more) {
      parallel_for(x, [&](auto i) { x[i] = x[i] * 3U + random<unsigned>() + more[i]; });
    });
    const auto body = [&] {
      extra.fill(2);
      shake(extra);
    };
    if (captured) {
      const Capture step(fresh, body);
      EXPECT_EQ(x.get(0), 0U);
      step.replay(5);
      body();
      step.replay();
    } else {
      for (int round = 0; round < 7; ++round) body();
    }
    return x.to_vector();
  };
  EXPECT_EQ(simulate(true), simulate(false));
}

TEST_P(CppCapture, InspectSaysWhatIsFused) {
  const Field<int> x(context(), 100);
  const Kernel twice(context(), [&] { parallel_for(x, [&](auto i) { x[i] = 2 * x[i]; }); });
  const Capture step(context(), [&] {
    x.fill(3);
    twice();
  });
  const std::vector<LaunchGroup> groups = step.inspect(1);
  ASSERT_EQ(groups.size(), 1U);
  EXPECT_EQ(groups[0].fusion, "merged");
  EXPECT_EQ(groups[0].kernels.size(), 2U);
  step.replay();
  EXPECT_EQ(x.get(99), 6);
}

TEST_P(CppCapture, KeepsItsKernelsAndNdarraysAlive) {
  const Field<int> total(context(), 1);
  const Capture step = [&] {
    const Ndarray<int> array(context(), 100);
    array.fill(1);
    const Kernel sum(context(), [&](Array<int> values) {
      parallel_for(values, [&](auto i) { total[0] += values[i]; });
    });
    return Capture(context(), [&] { sum(array); });
  }();
  const Ndarray<int> successor(context(), 100);
  step.replay(3);
  EXPECT_EQ(total.get(0), 300);
}

TEST_P(CppCapture, HoldsAWholeTapeButIsNoPartOfOne) {
  const auto x = Field<float, 0>(context()).with_grad();
  const auto loss = Field<float, 0>(context()).with_grad();
  x.fill(3);
  const Kernel square(context(), [&] { loss() += x() * x(); });
  const Capture step(context(), square);
  const auto refusal = [&](auto body) { return thrown<CaptureError>([&] { tape(loss, body); }); };
  EXPECT_THAT(refusal([&] { step.replay(); }), mentions("capture_test.cpp:", "inside tape()"));
  EXPECT_THAT(refusal([&] { Capture(context(), square); }), mentions("inside tape()"));
  EXPECT_THROW(forward_mode([&] { step.replay(); }), CaptureError);
  tape(loss, [&] { no_grad([&] { step.replay(); }); });
  EXPECT_EQ(loss.get(), 9);
  Capture(context(), [&] { tape(loss, square); }).replay();
  EXPECT_EQ(x.grad().get(), 6);
}

TEST_P(CppCapture, RefusalsNameTheLineAndEndTheCapture) {
  const Field<int> x(context(), 4);
  const Kernel first(context(), [&] { return Expr<int>(x[0]); });
  const Context other;
  const Field<int> foreign(other, 4);
  const auto refusal = [&](auto body) {
    return thrown<CaptureError>([&] { Capture(context(), body); });
  };
  EXPECT_THAT(refusal([&] { first(); }), mentions("capture_test.cpp:", "returns a value"));
  EXPECT_THAT(refusal([&] { x.get(0); }), mentions("reading a field"));
  EXPECT_THAT(refusal([&] { x.set(0, 1); }), mentions("writing a field"));
  EXPECT_THAT(refusal([&] { foreign.fill(1); }), mentions("another context"));
  EXPECT_THAT(refusal([&] { Ndarray<int>(context(), 4); }), mentions("make it before"));
  EXPECT_THAT(refusal([&] { Capture(context(), [] {}); }), mentions("another capture"));
  EXPECT_THROW(Capture(context(), [] {}).replay(-1), ArgumentError);
  x.fill(2);
  EXPECT_EQ(first(), 2);
}

}  // namespace
}  // namespace taichi_like
